"""Replay each lint error's counterexample on stock Airflow."""

import random

from policies.config.overrides import get_scope
from policies.lint.engine import run_dag_rules
from policies.model.findings import Level
from tests.generated import cases
from tests.generated.case_runner import InvariantViolation
from tests.generated.checks import Violation
from tests.generated.dags import build_dag
from tests.generated.generator import generate_single_run

#: The random runs in which a task that `never-runs` reports must not start either.
_RANDOM_RUN_COUNT = 2


def replay_lint_errors(spec, run_on_stock, seed=0):
    """Return a feature for each rule that reports an error on `spec`, or raise `InvariantViolation`."""
    dag = build_dag(spec)
    errors = [finding for finding in run_dag_rules(dag, get_scope(dag)) if finding.level is Level.ERROR]
    for error in errors:
        if error.counterexample is None:
            raise InvariantViolation(Violation("no-counterexample", f"{error.rule}: {error.message}\n{spec!r}"))
        case = _build_case(spec, error.counterexample)
        task_states = run_on_stock(case).task_states
        for task_id, expected in error.counterexample.states.items():
            actual = {state or "pending" for instance, state in task_states.items() if instance.task_id == task_id}
            if actual != {expected}:
                detail = f"`{task_id}` is {actual}, not {expected}. {error.rule}: {error.message}\n{case!r}"
                raise InvariantViolation(Violation("counterexample", detail))
    if unreachable_ids := {error.task_id for error in errors if error.rule == "never-runs"}:
        rng = random.Random(seed)
        for case in (generate_single_run(rng, spec) for _ in range(_RANDOM_RUN_COUNT)):
            final_state = run_on_stock(case)
            for instance, state in final_state.task_states.items():
                has_run = state == "success" or instance in final_state.execution_counts
                if instance.task_id in unreachable_ids and has_run:
                    raise InvariantViolation(Violation("false-error", f"never-runs, but {instance} ran in\n{case!r}"))
    return {f"replayed lint error: {error.rule}" for error in errors}


def _build_case(spec, counterexample):
    scenario = counterexample.scenario
    # Without a choice, a branch with visible returns follows its last downstream task, and any other follows all.
    outcomes = {
        branch.id: f"follow:{task.id}"
        for branch in spec.tasks
        for task in spec.tasks
        if branch.is_exclusive and branch.id in task.upstream.split()
    }
    outcomes |= dict.fromkeys(scenario.false_gate_ids, "close")
    outcomes |= {task_id: f"follow:{','.join(sorted(ids))}" for task_id, ids in scenario.choices.items()}
    outcomes |= dict.fromkeys(scenario.skipping_ids, "skip") | dict.fromkeys(scenario.failing_ids, "fail")
    steps = [cases.CreateRun(0), cases.Drain(0)]
    for task_id, state in counterexample.states.items():
        if state == "running":
            steps[1:] = cases.Drain(0, task_id), cases.Start(0, task_id), cases.Drain(0, task_id)
    # Both map indexes or loop iterations have the outcome.
    outcomes = {(0, task_id): f"{outcome} {outcome}" for task_id, outcome in outcomes.items()}
    return cases.Case(spec, tuple(steps), outcomes, uses_task_runner=all(task.kind != "sensor" for task in spec.tasks))
