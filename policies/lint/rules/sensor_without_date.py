from collections.abc import Iterator

from policies.lint.rule import DagContext, Rule
from policies.model.findings import Problem
from policies.reader.dag_features import DagFeatures
from policies.reader.external_sensors import iter_instances, lacks_logical_dates, read_delta


class SensorWithoutDate(Rule):
    """An ExternalTaskSensor is in a DAG whose runs have no logical date.

    A run that an asset starts, or a partitioned run, has none. The sensor then requests the run's `run_after`, which
    matches a run of the target only by coincidence.
    """

    name = "sensor-without-date"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_external_sensor

    def check_dag(self, context: DagContext) -> Iterator[Problem]:
        if not lacks_logical_dates(context.dag.timetable):
            return
        task_ids = (
            operator.task_id
            for operator, options in iter_instances(context.dag, "ExternalTaskSensor")
            if read_delta(options) is not None
            or getattr(options.get("execution_date_fn"), "name", "") == "runs_covering"
        )
        for task_id in dict.fromkeys(task_ids):
            yield Problem(
                task_id,
                f"Assets or partitions determine the runs of `{context.dag.dag_id}`, so they have no logical date or "
                f"data interval. `{task_id}` needs one to select the run to wait for.",
                f"On `{task_id}`, set `execution_date_fn` to `latest_run_of` of the target's schedule "
                "(`from policies import latest_run_of`), with no `execution_delta`. It then waits for the target's "
                "latest due run, whichever partition or asset event this run is for.",
            )
