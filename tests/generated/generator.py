"""Generate the case of a seed. Consecutive seeds share a DAG, because storing one costs as much as a history."""

import random

from tests.generated import cases
from tests.generated.cases import GATE_KINDS, Case
from tests.generated.dag_generator import GATE_PROFILE, MIXED_PROFILE, ORDER_PROFILE, choose_weighted, generate_dag

SEEDS_PER_DAG = 5
_PROFILES = (GATE_PROFILE, ORDER_PROFILE, MIXED_PROFILE, ORDER_PROFILE, GATE_PROFILE)


def generate_case(seed):
    dag_seed = seed // SEEDS_PER_DAG
    profile = _PROFILES[dag_seed % len(_PROFILES)]
    dag = generate_dag(random.Random(f"dag {dag_seed}"), profile)
    rng = random.Random(seed)
    is_compared = rng.random() < 0.2
    hours = range(choose_weighted(rng, profile.run_counts))
    creations = _generate_creations(rng, dag, hours)
    steps = (_generate_sequential_steps if is_compared else _generate_concurrent_steps)(rng, dag, hours, creations)
    outcomes = {(hour, task.id): _generate_outcomes(rng, dag, task, hour) for hour in hours for task in dag.tasks}
    return Case(
        dag,
        tuple(steps),
        {key: value for key, value in outcomes.items() if value},
        uses_task_runner=rng.random() < (0.12 if profile is GATE_PROFILE else 0.02),
        is_compared=is_compared,
        recovery=choose_weighted(rng, {"clear": 2, "mark": 1}),
    )


def generate_single_run(rng, dag):
    """Return a case with one run, in which every map index of a task can have another outcome."""
    outcomes = {}
    for task in dag.tasks:
        weights = {"succeed": 4, "fail": 1, "skip": 1, "close": 2 * (task.kind in GATE_KINDS)}
        choices = {f"follow:{other.id}": 4 for other in dag.tasks if task.id in other.upstream.split()}
        if task.is_exclusive and choices:
            weights = {"fail": 1, "skip": 1, **choices}
        outcomes[0, task.id] = " ".join(choose_weighted(rng, weights) for _ in range(2))
    return Case(dag, (cases.CreateRun(0), cases.Drain(0, rng.choice(dag.tasks).id), cases.Drain(0)), outcomes)


def _generate_outcomes(rng, dag, task, hour):
    if task.kind == "empty":
        return ""
    weights = {"succeed": 12, "fail": 1 + 4 * task.retries, "skip": 1, "defer": 1}
    if task.past:  # A failure, and then a skip, is what lets a later run overtake on stock Airflow.
        weights["fail" if hour == 0 else "skip"] += 8
    if task.kind in GATE_KINDS:
        weights["close"] = 4 if task.kind == "branch" else 20
    if task.kind == "branch":
        weights |= {f"follow:{other.id}": 6 for other in dag.tasks if task.id in other.upstream.split()}
    if task.kind == "python" and task.id in (dag.group_expand, *(other.expand for other in dag.tasks)):
        weights |= {"items:0": 3, "items:1": 8}
    outcomes = [choose_weighted(rng, weights) for _ in range(3)]
    while outcomes and outcomes[-1] == "succeed":
        outcomes.pop()
    return " ".join(outcomes)


def _generate_creations(rng, dag, hours):
    """Return the step that creates each run."""
    if dag.schedule == "asset":
        types = {("asset_triggered", False): 10, ("manual", False): 2, ("manual", True): 1}
    else:
        types = {("scheduled", True): 16, ("manual", True): 3, ("manual", False): 1}
    creations = {hour: cases.CreateRun(hour, *choose_weighted(rng, types)) for hour in hours}
    if dag.schedule == "hourly" and len(hours) > 1 and rng.random() < 0.3:
        first_hour, last_hour = sorted((rng.choice(hours), rng.choice(hours)))
        # Airflow refuses to backfill a `depends_on_past` task with the reprocess behaviour "none".
        backfill = cases.CreateBackfill(
            first_hour, last_hour, rng.choice((1, 2, 16)), rng.choice(("failed", "completed"))
        )
        creations |= dict.fromkeys(range(first_hour, last_hour + 1), backfill)
    return creations


def _generate_sequential_steps(rng, dag, hours, creations):
    """Yield steps with no clear, in which each run goes as far as it can before the next one does."""
    for hour in hours:
        yield creations[hour]
        if rng.random() < 0.4:
            yield cases.Drain(hour, rng.choice(dag.tasks).id)
            if rng.random() < 0.3:
                yield rng.choice((cases.TimeOut(hour), cases.MarkRun(hour, "failed")))
        yield cases.Drain(hour)


def _generate_concurrent_steps(rng, dag, hours, creations):
    order = list(hours)
    if rng.random() < 0.15:
        rng.shuffle(order)
    has_backfill = any(isinstance(step, cases.CreateBackfill) for step in creations.values())
    ordered_id = _choose_ordered_task(rng, dag).id
    for position, hour in enumerate(order):
        if isinstance(creations[hour], cases.CreateBackfill) and position == 0 and rng.random() < 0.3:
            yield from (cases.CreateRun(hour), cases.Drain(hour))  # The backfill may reprocess this run.
        yield creations[hour]
        if 0 < position < len(order) - 1 and rng.random() < 0.25 * position:
            yield cases.MarkTask(hour, ordered_id, "skipped")
        if position == 3 and rng.random() < 0.6:  # Skip the run that a search past the previous one would select.
            yield cases.Interleave(cases.MarkTask(order[1], ordered_id, "skipped"), rng.choice((1, 2, 2, 3)))
        elif position and rng.random() < 0.3:
            yield _generate_interleaving(rng, dag, order[position - 1], hour)
        if rng.random() < 0.75:
            yield cases.Drain(hour, rng.choice(dag.tasks).id if rng.random() < 0.25 else "")
        elif rng.random() < 0.7:  # This can leave an instance deferred, or up for retry.
            yield from (cases.Schedule(hour), cases.Execute(hour, dag.tasks[0].id))
        if isinstance(creations[hour], cases.CreateBackfill) and rng.random() < 0.3:
            yield rng.choice((cases.Pause("backfill"), cases.CancelBackfill()))
        final_count = rng.randint(2, 4) if len(order) == 1 else rng.randint(1, 3)
        for _ in range(final_count if hour == order[-1] else rng.choice((0, 0, 1))):
            yield from _generate_disturbance(rng, dag, order[: position + 1], has_backfill)


def _choose_ordered_task(rng, dag):
    return rng.choice([task for task in dag.tasks if task.past] or dag.tasks)


def _generate_interleaving(rng, dag, previous_hour, hour):
    task = _choose_ordered_task(rng, dag)
    steps = {
        cases.MarkTask(previous_hour, task.id, "skipped"): 6,
        cases.MarkTask(previous_hour, task.id, rng.choice(("success", "failed"))): 2,
        cases.MarkRun(previous_hour, "failed"): 1,
        cases.Clear(previous_hour, task.id): 2,
        cases.Execute(rng.choice((previous_hour, hour)), rng.choice(dag.tasks).id): 3,
    }
    return cases.Interleave(choose_weighted(rng, steps), rng.choice((0, 1, 1, 2, 2, 3, 4)))


def _generate_disturbance(rng, dag, hours, has_backfill):
    hour, task_id = rng.choice((hours[0], *hours)), rng.choice((*dag.tasks, dag.tasks[-1])).id
    task_ids = " ".join(task.id for task in dag.tasks if task.id == task_id or rng.random() < 0.25)
    index = rng.choice((None, None, None, 0, 1, 2))
    sequences = {
        (cases.Clear(hour, task_ids, rng.random() < 0.3, index),): 16,
        (cases.MarkTask(hour, task_id, rng.choice(("success", "failed", "skipped"))),): 3,
        (cases.MarkRun(hour, rng.choice(("success", "failed"))),): 1,
        (cases.Schedule(hour), cases.TimeOut(hour)): 2,
        (cases.Schedule(hour), cases.Start(hour, task_id)): 3,
        (cases.Schedule(hour), cases.Execute(hour, task_id)): 3,
        (cases.Pause("dag", rng.random() < 0.7),): 0.5,
        (cases.Pause("backfill", rng.random() < 0.8),): 6 * has_backfill,
        (cases.CancelBackfill(),): 8 * has_backfill,
    }
    yield from choose_weighted(rng, sequences)
    if rng.random() < 0.2:
        yield cases.ReadReasons(rng.choice((hour, hours[-1])))
    if rng.random() < 0.15:
        yield _generate_interleaving(rng, dag, rng.choice(hours), hour)
    if rng.random() < 0.6:
        hour = hour if rng.random() < 0.7 else rng.choice(hours)
        yield rng.choice((cases.Schedule(hour), cases.Drain(hour), cases.Drain(hour, rng.choice(dag.tasks).id)))
