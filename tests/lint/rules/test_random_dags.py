"""Check properties that the rules must have on any DAG, on seeded random ones."""

import itertools
import os
import random
import subprocess
import sys

import pytest

from policies.model.findings import Level, Scenario
from policies.model.graph import GateKind
from policies.model.simulation import simulate_run
from policies.model.stored_findings import encode_findings
from policies.model.trigger_rules import FAILED, SUCCESS, TRIGGER_RULES
from tests.lint.rules.findings import apply_fix, list_findings
from tests.support.dag_specs import DIRECT_SHORT_CIRCUIT, EMPTY, SHORT_CIRCUIT, SKIPPING, DagSpec, define_branch


def generate_spec(seed):
    generator = random.Random(seed)
    task_ids = [f"t{index}" for index in range(generator.randint(4, 7))]
    upstream_ids = {
        task_id: set(generator.sample(task_ids[:index], min(index, generator.choice((1, 1, 2, 2, 3)))))
        for index, task_id in enumerate(task_ids)
    }
    task_options = {}
    for task_id in task_ids:
        downstream_ids = [each for each in task_ids if task_id in upstream_ids[each]]
        extra_choices = [" ".join(generator.sample(task_ids, 2))] if generator.random() < 0.2 else []
        branch = define_branch(*downstream_ids, *extra_choices, is_complete=generator.random() < 0.7)
        gates = [branch, branch, branch, SHORT_CIRCUIT, DIRECT_SHORT_CIRCUIT] if downstream_ids else []
        trigger_rule = generator.choice(sorted(TRIGGER_RULES)) if generator.random() < 0.35 else "all_success"
        task_options[task_id] = generator.choice([{}, {}, EMPTY, SKIPPING, *gates]) | {"trigger_rule": trigger_rule}
    return DagSpec(upstream_ids, task_options, {})


def list_random_findings(count):
    return [(spec, finding) for spec in map(generate_spec, range(count)) for finding in list_findings(spec)]


@pytest.fixture(scope="module")
def random_findings():
    return list_random_findings(1200)


def iter_scenarios(graph, task_id):
    """Yield each scenario in which an ancestor fails, skips itself, or succeeds with any decision that it can make."""
    ancestors = [graph.tasks[each] for each in graph.sort_topologically(graph.find_ancestors(task_id))]
    for outcomes in itertools.product(*(["failing_ids", "skipping_ids", *list_decisions(task)] for task in ancestors)):
        by_id = {task.id: outcome for task, outcome in zip(ancestors, outcomes, strict=True)}
        yield Scenario(
            choices={each: outcome for each, outcome in by_id.items() if isinstance(outcome, frozenset)},
            **{
                name: frozenset(each for each, outcome in by_id.items() if outcome == name)
                for name in ("false_gate_ids", "skipping_ids", "failing_ids")
            },
        )


def list_decisions(task):
    if task.gate_kind is GateKind.BRANCH:
        return [frozenset(), *task.choices.options, *([] if task.choices.is_complete else ["follows all"])]
    return ["succeeds", "false_gate_ids"] if task.gate_kind else ["succeeds"]


def test_a_task_that_never_runs_starts_in_no_scenario(random_findings):
    found = [(spec.build_graph(), finding) for spec, finding in random_findings if finding.rule == "never-runs"]
    assert len(found) > 30
    for graph, finding in found:
        for scenario in iter_scenarios(graph, finding.task_id):
            assert simulate_run(graph, scenario).states[finding.task_id] not in (SUCCESS, FAILED), (graph, scenario)


def test_every_error_has_a_counterexample_that_real_operators_can_follow(random_findings):
    found = [(spec.build_graph(), finding) for spec, finding in random_findings if finding.level is Level.ERROR]
    assert len(found) > 20
    for graph, finding in found:
        scenario, states, path = finding.counterexample
        assert path[-1] == finding.task_id
        ancestors = map(graph.tasks.get, graph.find_ancestors(finding.task_id))
        assert {task.id for task in ancestors if task.gate_kind is GateKind.BRANCH} <= scenario.choices.keys()
        assert states.items() <= simulate_run(graph, scenario).states.items()
        assert not any(graph.tasks[each].is_empty for each in scenario.failing_ids | scenario.skipping_ids)


@pytest.mark.parametrize(
    "rule",
    [
        "never-runs",
        "join-after-branch",
        "gate-overrides-rule",
        "branch-overrides-rule",
        "always-with-parents",
        "failure-hidden",
        "chosen-task-skipped",
        "ineffective-trigger-rule",
    ],
)
def test_a_fix_removes_its_finding_and_adds_no_error(random_findings, rule):
    found = [(spec, each) for spec, each in random_findings if each.rule == rule and not each.fix.startswith("Return")]
    assert len(found) > 5
    for spec, finding in found[:60]:
        fixed = list_findings(apply_fix(spec, finding.fix))
        assert (rule, finding.task_id) not in {(each.rule, each.task_id) for each in fixed}, (spec, finding)
        assert finding.task_id not in {
            each.task_id for each in fixed if each.level is Level.ERROR and each not in list_findings(spec)
        }


def format_random_findings():
    return encode_findings(finding for _, finding in list_random_findings(200))


def test_stored_findings_do_not_depend_on_the_hash_seed(pytestconfig):
    code = "from tests.lint.rules.test_random_dags import *; print(format_random_findings())"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=environment, cwd=pytestconfig.rootpath, text=True
    )
    assert output.splitlines()[-1] == format_random_findings()
