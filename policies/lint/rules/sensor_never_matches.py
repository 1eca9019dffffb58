from collections.abc import Iterator
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.model.findings import Level, Problem

if TYPE_CHECKING:
    from policies.sensors.dag_collection import DagCollection


class SensorNeverMatches(Rule):
    """No scheduled run of a sensor's DAG matches a run of its target.

    An ExternalTaskSensor requests one exact logical date. If the target never has that date, the sensor waits until it
    times out, in every run.
    """

    name = "sensor-never-matches"
    level = Level.ERROR

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        # The DAG processor imports every rule, and must not pay for these modules.
        from policies.lint.rules._sensor_mismatches import build_problem
        from policies.sensors.matching import iter_failed_matches

        for match in iter_failed_matches(collection):
            if match.never_matches:
                yield match.dag.id, build_problem(collection, match)
