from collections.abc import Iterator
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.model.findings import Problem

if TYPE_CHECKING:
    from policies.sensors.dag_collection import DagCollection


class SensorMissesSomeRuns(Rule):
    """Some runs of a sensor's DAG match no run of its target, or one that is due only after the sensor's timeout.

    Such a sensor works in a test, and then times out at a weekend, at the end of a month or after a DST transition.
    """

    name = "sensor-misses-some-runs"

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        # The DAG processor imports every rule, and must not pay for these modules.
        from policies.lint.rules._sensor_mismatches import build_problem
        from policies.sensors.matching import iter_failed_matches

        for match in iter_failed_matches(collection):
            if not match.never_matches:
                yield match.dag.id, build_problem(collection, match)
