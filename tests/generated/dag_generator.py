"""Generate a random DAG."""

import random
from dataclasses import replace
from typing import NamedTuple

from tests.generated.cases import GATE_KINDS, Dag, Task

TRIGGER_RULES = (
    "all_success",
    "all_failed",
    "all_done",
    "all_done_min_one_success",
    "all_skipped",
    "one_success",
    "one_failed",
    "one_done",
    "none_failed",
    "none_failed_min_one_success",
    "none_skipped",
    "always",
)


class Profile(NamedTuple):
    """The distribution of a DAG and its histories. Each dictionary holds the weight of each value."""

    task_counts: dict
    #: That a task depends on the first task, on one in the middle, and on the previous one.
    edge_probabilities: tuple
    gate_weight: float
    #: That a task which is not a gate has `depends_on_past`.
    past_probability: float
    #: That a task has a trigger rule other than `all_success`.
    rule_probability: float
    groups: dict
    runtimes: dict
    run_counts: dict


# Uniform choices rarely reach a cleared task below a gate, or a skip between two runs, so two profiles aim at them.
GATE_PROFILE = Profile(
    task_counts={3: 6, 4: 3},
    edge_probabilities=(0.1, 0.25, 0.95),
    gate_weight=2,
    past_probability=0.05,
    rule_probability=0.8,
    groups={"": 5, "mapped": 2, "loop": 2},
    runtimes={"on": 6, "guard": 1, "worker": 3},
    run_counts={1: 1},
)
ORDER_PROFILE = Profile(
    task_counts={1: 3, 2: 6, 3: 1},
    edge_probabilities=(0.3, 0.3, 0.7),
    gate_weight=0.6,
    past_probability=0.7,
    rule_probability=0.3,
    groups={"": 16, "mapped": 1, "loop": 1},
    runtimes={"on": 14, "guard": 1},
    run_counts={2: 2, 3: 6, 4: 2},
)
MIXED_PROFILE = Profile(
    task_counts={2: 2, 3: 7, 4: 4, 5: 1},
    edge_probabilities=(0.3, 0.3, 0.8),
    gate_weight=1,
    past_probability=0.5,
    rule_probability=0.5,
    groups={"": 14, "mapped": 3, "loop": 2},
    runtimes={"on": 16, "guard": 3, "worker": 1},
    run_counts={1: 1, 2: 4, 3: 4},
)
_LINT_PROFILE = MIXED_PROFILE._replace(task_counts={4: 1, 5: 1, 6: 1}, edge_probabilities=(0.7, 0.4, 0.4))


def choose_weighted(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def generate_lint_dag(seed):
    """Return a DAG that is likely to have a lint error: its paths often exclude each other."""
    rng = random.Random(f"lint {seed}")
    dag = generate_dag(rng, _LINT_PROFILE)
    source_ids = {dag.group_expand, *(task.expand for task in dag.tasks)}
    tasks = []
    for task in dag.tasks:
        has_setup = any(other.kind == "setup" and other.id in task.upstream.split() for other in dag.tasks)
        if task.kind in GATE_KINDS and task.id not in source_ids and rng.random() < 0.8:
            task = replace(task, kind="branch", is_exclusive=True)
        elif task.kind == "python" and not (task.expand or task.in_group) and rng.random() < 0.05:
            task = replace(task, kind="sensor", target_id=rng.choice(dag.tasks).id)
        if task.upstream and task.kind != "teardown" and not has_setup:
            rules = {task.trigger_rule: 6, "all_success": 8, "one_failed": 2, "all_failed": 1, "all_skipped": 1}
            task = replace(task, trigger_rule=choose_weighted(rng, rules | {"all_sucess": 4 * bool(task.expand)}))
        tasks.append(replace(task, past="", retries=0, start_hour=0))
    return replace(dag, tasks=tuple(tasks), schedule="hourly")


def generate_dag(rng, profile):
    task_count, runtime = choose_weighted(rng, profile.task_counts), choose_weighted(rng, profile.runtimes)
    schedule = choose_weighted(rng, {"hourly": 7, "asset": 1})
    catchup = schedule == "hourly" and rng.random() < 0.5
    group = choose_weighted(rng, profile.groups)
    group_start = rng.choice((0, rng.randrange(task_count)))
    group_indexes = range(group_start, group_start + rng.choice((1, 2, 3, 3))) if group else ()
    tasks = []
    for index in range(task_count):
        first, middle, previous = profile.edge_probabilities
        probabilities = [max(first, previous)] if index == 1 else [first, *[middle] * (index - 2), previous][:index]
        upstream = [task for task, limit in zip(tasks, probabilities, strict=True) if rng.random() < limit]
        task_group = group if index in group_indexes else ""
        tasks.append(
            _generate_task(rng, profile, tasks, upstream, task_group, runtime, is_last=index == task_count - 1)
        )
    members = [task for task in tasks if task.in_group]
    if group == "loop":  # A loop has exactly one terminal task.
        inner_ids = {task_id for task in members for task_id in task.upstream.split()}
        leaf_ids = [task.id for task in members[:-1] if task.id not in inner_ids]
        terminal = replace(members[-1], upstream=" ".join(sorted([*members[-1].upstream.split(), *leaf_ids])))
        tasks[tasks.index(members[-1])] = terminal
    # Without `catchup`, Airflow makes a task wait for ever behind a run that has no instance of it.
    if catchup and not tasks[-1].in_group and task_count > 1 and rng.random() < 0.15:
        tasks[-1] = replace(tasks[-1], start_hour=1)
    return Dag(
        tuple(tasks),
        group=group,
        group_expand=_choose_expand_input(rng, tasks[:group_start]) if group == "mapped" else "literal",
        schedule=schedule,
        catchup=catchup,
        max_active_runs=choose_weighted(rng, {1: 2, 2: 2, 16: 3}),
        runtime=runtime,
    )


def _generate_task(rng, profile, earlier_tasks, upstream, group, runtime, *, is_last):
    kinds = {"python": 10, "empty": 0 if runtime == "worker" else 2}  # No guard runs for an EmptyOperator.
    if not is_last:
        gates = {"short_circuit": 2 if earlier_tasks else 14, "direct_short_circuit": 1.5, "branch": 2.5}
        kinds |= {kind: weight * profile.gate_weight for kind, weight in gates.items()}
    if not group:
        kinds |= {"teardown": 1} if upstream else {"setup": 1}
    kind = choose_weighted(rng, kinds)
    trigger_rule = "all_success"
    # Airflow rejects another rule directly below a setup, and `always` in a mapped group.
    can_have_rule = upstream and kind != "teardown" and all(task.kind != "setup" for task in upstream)
    if can_have_rule and rng.random() < profile.rule_probability:
        rules = TRIGGER_RULES[:-1] if group == "mapped" else TRIGGER_RULES
        trigger_rule = rng.choice((*rules, *["none_failed", "all_done"] * 6))
    is_mapped = not group and kind not in ("setup", "teardown") and rng.random() < 0.12
    has_past = rng.random() < profile.past_probability / (3 if kind in GATE_KINDS else 1)
    return Task(
        "abcdefgh"[len(earlier_tasks)],
        " ".join(task.id for task in upstream),
        kind=kind,
        trigger_rule=trigger_rule,
        past=choose_weighted(rng, {"depends_on_past": 3, "wait_for_downstream": 1}) if has_past else "",
        expand=_choose_expand_input(rng, earlier_tasks) if is_mapped else "",
        in_group=bool(group),
        retries=int(kind != "empty" and rng.random() < 0.25),
    )


def _choose_expand_input(rng, tasks):
    sources = [
        task.id for task in tasks if task.kind in ("python", "short_circuit") and not (task.expand or task.in_group)
    ]
    return rng.choice(["literal", *sources, *sources])
