"""The nodes and edges of the wait graph."""

from collections.abc import Hashable
from typing import Literal, NamedTuple

from policies.airflow_compat.metadata.orm import TaskInstance
from policies.history.results import Instance, RootCauseKind
from policies.history.runs import Run

RESUME_ADVICE = "Unpause the DAG or its backfill, or restore the DAG's file"


class Unresolved(NamedTuple):
    """The target of a wait that has no row in the database, or that cannot be followed."""

    kind: RootCauseKind
    instance: Instance
    message: str
    #: What ends the wait. No `skipguard` command does.
    advice: str = ""


type Node = TaskInstance | Run | Unresolved
type WaitKind = Literal["past", "slot", "sensor", "upstream", "gate", "run"]

#: The waits that block. The other kinds occur in every healthy run, and only lead to or from one of these.
BLOCKING_KINDS: frozenset[WaitKind] = frozenset({"past", "slot", "sensor"})


class Wait(NamedTuple):
    kind: WaitKind
    target: Node
    #: The scheduler's own reason, for the kinds `past` and `gate`.
    reason: str = ""


def get_node_key(node: Node) -> Hashable:
    """Return a dictionary key that is valid while `node` is alive. It avoids the slow `TaskInstance.__hash__`."""
    return node if type(node) is Unresolved else id(node)


def build_missing_instance(run: Run, task_id: str, advice: str) -> Unresolved:
    instance = run.describe().model_copy(update={"task_id": task_id, "state": "missing"})
    return Unresolved("missing-instance", instance, f"Run {instance.run_id!r} has no instance of {task_id!r}.", advice)
