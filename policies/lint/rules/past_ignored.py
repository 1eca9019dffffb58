"""Define the rule `past-ignored`."""

from collections.abc import Iterable, Iterator

from policies.airflow_compat.run_order import is_asset_scheduled, is_partitioned
from policies.lint.rule import DagContext, Rule
from policies.lint.rules._previous_runs import is_past_ignored
from policies.model.findings import Problem
from policies.model.formatting import format_ids
from policies.reader.dag_features import DagFeatures


class PastIgnored(Rule):
    """An option about the previous run has no effect, so runs are not kept in order.

    Airflow accepts `depends_on_past` for runs that have no logical date, `wait_for_downstream` without
    `depends_on_past`, and `wait_for_past_depends_before_skipping`, which its scheduler never reads.
    """

    name = "past-ignored"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_past_option

    def check_dag(self, context: DagContext) -> Iterable[Problem]:
        return _find_problems(context)


def _find_problems(context: DagContext) -> Iterator[Problem]:
    """Yield one problem for each option, because these options usually come from `default_args`."""
    ordered_ids, unordered_ids, downstream_only_ids, before_skipping_ids = [], [], [], []
    for task_id, operator in context.dag.task_dict.items():
        if operator.depends_on_past:
            ordered_ids.append(task_id)
        elif operator.wait_for_downstream:
            downstream_only_ids.append(task_id)
        # The history check already gives a `depends_on_past` task the order that this option is meant for.
        if operator.wait_for_past_depends_before_skipping and not (
            operator.depends_on_past and context.scope.get_runtime_mode(task_id) == "on"
        ):
            before_skipping_ids.append(task_id)
    timetable = context.dag.timetable
    if is_partitioned(timetable):
        unordered_ids, runs = ordered_ids, "a partitioned run"
    elif is_asset_scheduled(timetable):
        unordered_ids = [task_id for task_id in ordered_ids if is_past_ignored(context, task_id)]
        runs = "an asset-triggered run, unless `runtime` is `on`"
    elif not timetable.can_be_scheduled:
        unordered_ids, runs = ordered_ids, "a run that is triggered without one"
    if unordered_ids:
        yield Problem(
            unordered_ids[0],
            f"`depends_on_past` on {format_ids(unordered_ids)} needs a logical date, so it has no effect in {runs}. "
            f"When `{unordered_ids[0]}` fails: it still starts in the next such run.",
            f"{'' if timetable.can_be_scheduled else 'Trigger every run with a logical date. Otherwise: '}"
            f"Remove `depends_on_past` and `wait_for_downstream` from {format_ids(unordered_ids)}. To keep runs from "
            "overlapping, set `max_active_runs=1`.",
        )
    if task_ids := downstream_only_ids:
        yield Problem(
            task_ids[0],
            f"`wait_for_downstream` has no effect on {format_ids(task_ids)}: it needs `depends_on_past`, which Airflow "
            f"does not enable for a mapped task. When `{task_ids[0]}` fails: it still starts in the next run.",
            f"Set `depends_on_past=True` on {format_ids(task_ids)}. A failure then blocks later runs.",
        )
    if task_ids := before_skipping_ids:
        yield Problem(
            task_ids[0],
            f"`wait_for_past_depends_before_skipping` has no effect on {format_ids(task_ids)}: Airflow's scheduler "
            "never reads it.",
            f"Set `wait_for_past_depends_before_skipping=False` on {format_ids(task_ids)}, which changes nothing. With "
            "`runtime = on`, `depends_on_past` alone keeps runs in order across skips.",
        )
