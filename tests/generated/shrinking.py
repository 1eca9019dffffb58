"""Reduce a failing case to one that fails in the same way, and from which nothing more can be removed."""

from dataclasses import fields, replace


def shrink_case(case, is_failing):
    while True:
        start, position = case, 0
        # Continue from the same position after a success, as the candidates before it have just been rejected.
        while position < len(candidates := list(_generate_candidates(case))):
            if is_failing(candidates[position]):
                case = candidates[position]
            else:
                position += 1
        if case == start:
            return case


def _generate_candidates(case):
    for index in reversed(range(len(case.steps))):
        yield replace(case, steps=_replace_item(case.steps, index))
    for task in reversed(case.dag.tasks[len(case.dag.tasks) == 1 :]):
        yield _remove_task(case, task.id)
    for key, value in case.outcomes.items():
        yield replace(case, outcomes={other: text for other, text in case.outcomes.items() if other != key})
        for shorter in (value.rpartition(" ")[0], value.partition(" ")[2]) if " " in value else ():
            yield replace(case, outcomes={**case.outcomes, key: shorter})
    for index, step in enumerate(case.steps):
        yield from (replace(case, steps=_replace_item(case.steps, index, each)) for each in _reset_fields(step))
    yield from _reset_fields(case)
    if case.dag.group:
        tasks = tuple(replace(task, in_group=False) for task in case.dag.tasks)
        yield replace(case, dag=replace(case.dag, tasks=tasks, group=""))
    yield from (replace(case, dag=dag) for dag in _reset_fields(case.dag, "group"))
    for index, task in enumerate(case.dag.tasks):
        for simpler in _reset_fields(task, "in_group"):
            yield replace(case, dag=replace(case.dag, tasks=_replace_item(case.dag.tasks, index, simpler)))


def _replace_item(items, index, *replacements):
    return (*items[:index], *replacements, *items[index + 1 :])


def _reset_fields(record, *kept_names):
    """Yield a copy of `record` for each field that can be set to its default."""
    for spec in fields(record):
        if (
            spec.name in vars(type(record))
            and spec.name not in kept_names
            and getattr(record, spec.name) != spec.default
        ):
            yield replace(record, **{spec.name: spec.default})


def _remove_task(case, task_id):
    def remove_edge(task):
        return replace(task, upstream=" ".join(other for other in task.upstream.split() if other != task_id))

    tasks = tuple(remove_edge(task) for task in case.dag.tasks if task.id != task_id)
    outcomes = {key: value for key, value in case.outcomes.items() if key[1] != task_id}
    return replace(case, dag=replace(case.dag, tasks=tasks), outcomes=outcomes)
