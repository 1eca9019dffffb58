import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.model.findings import Level, Problem
from policies.model.trigger_rules import FAILED, UPSTREAM_FAILED

if TYPE_CHECKING:
    from policies.sensors.dag_collection import DagCollection


class SensorIgnoresFailure(Rule):
    """A sensor keeps waiting for a target that has failed.

    Without `failed_states` it waits until it times out, by default for 7 days, and in poke mode it holds a worker slot.
    The rule is off by default, because many teams rely on that wait while they repair the target.
    """

    name = "sensor-ignores-failure"
    level = Level.OFF

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        problems: dict[tuple[str, str], Problem] = {}
        for dag, sensor in collection.iter_sensors():
            if (states := sensor.states) is None or sensor.is_wrapped or not states.ignores_state(FAILED):
                continue
            failure_states = [FAILED] if sensor.target.is_dag_run else [FAILED, UPSTREAM_FAILED]
            failed_states = sorted({*states.failed, *filter(states.ignores_state, failure_states)})
            problems[dag.id, sensor.task_id] = Problem(
                sensor.task_id,
                f"When its target fails, `{sensor.task_id}` keeps waiting until it times out.",
                f"On `{sensor.task_id}`, set `failed_states={json.dumps(failed_states)}`. It then fails with its "
                "target, so you must clear it after you repair the target.",
            )
        return ((dag_id, problem) for (dag_id, _), problem in problems.items())
