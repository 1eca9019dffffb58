"""A DAG and a history for it, as plain data. The `repr` of a case can be pasted into `regression_cases.py`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

SHORT_CIRCUIT_KINDS = ("short_circuit", "direct_short_circuit")
GATE_KINDS = (*SHORT_CIRCUIT_KINDS, "branch")


def _format_record(record):
    """Return the constructor call, without the arguments that have their default value."""
    arguments = []
    for spec in fields(record):
        value = getattr(record, spec.name)
        if spec.name not in vars(type(record)) and not callable(spec.default_factory):
            arguments.append(repr(value))
        elif value not in (spec.default, {}):
            arguments.append(f"{spec.name}={value!r}")
    return f"{type(record).__name__}({', '.join(arguments)})"


def _define_record(cls):
    cls.__repr__ = _format_record
    return dataclass(frozen=True, repr=False)(cls)


@_define_record
class Task:
    id: str
    #: Space-separated task ids.
    upstream: str = ""
    #: "python", "empty", "setup", "teardown", "sensor", or one of `GATE_KINDS`.
    kind: str = "python"
    trigger_rule: str = "all_success"
    #: "depends_on_past" or "wait_for_downstream".
    past: str = ""
    #: "literal" for a list of two items, or the id of the task whose output it expands over.
    expand: str = ""
    in_group: bool = False
    retries: int = 0
    #: The task's `start_date`, in hours after the DAG's.
    start_hour: int = 0
    #: For a branch: whether static analysis can see that its callable returns exactly one task id.
    is_exclusive: bool = False
    #: For a sensor: the task that it waits for in its own run.
    target_id: str = ""


@_define_record
class Dag:
    tasks: tuple[Task, ...]
    #: "mapped", or "loop" for two iterations. Its members are adjacent in `tasks`.
    group: str = ""
    #: What a mapped group expands over, as in `Task.expand`.
    group_expand: str = "literal"
    #: "hourly" or "asset".
    schedule: str = "hourly"
    catchup: bool = False
    max_active_runs: int = 16
    #: "on", "guard", or "worker", where only the workers have the package.
    runtime: str = "on"


# The steps. A run is identified by its hour after the DAG's `start_date`. A step that does not apply does nothing.


@_define_record
class CreateRun:
    hour: int
    #: "scheduled", "manual" or "asset_triggered".
    run_type: str = "scheduled"
    has_logical_date: bool = True


@_define_record
class CreateBackfill:
    first_hour: int
    last_hour: int
    max_active_runs: int = 16
    reprocess_behavior: str = "none"


@_define_record
class CancelBackfill:
    pass


@_define_record
class Pause:
    #: "dag" or "backfill".
    target: str
    is_paused: bool = True


@_define_record
class Schedule:
    """Start the queued runs, and examine one run once."""

    hour: int


@_define_record
class Start:
    """Start a scheduled instance of the task, which stays running until a later step executes it."""

    hour: int
    task_id: str


@_define_record
class Execute:
    """Execute one scheduled or running instance of the task, or fire its trigger."""

    hour: int
    task_id: str


@_define_record
class Drain:
    """Schedule and execute one run until nothing changes."""

    hour: int
    #: A task that no worker executes meanwhile.
    excluded_id: str = ""


@_define_record
class Clear:
    hour: int
    #: Space-separated task ids.
    task_ids: str
    downstream: bool = False
    #: Clears only this map index or loop iteration of the tasks that have one.
    index: int | None = None


@_define_record
class MarkTask:
    hour: int
    task_id: str
    state: str


@_define_record
class MarkRun:
    hour: int
    state: str


@_define_record
class TimeOut:
    """Let the run's `dagrun_timeout` expire."""

    hour: int


@_define_record
class ReadReasons:
    """Ask Airflow's API why each task instance of the run waits."""

    hour: int


@_define_record
class Interleave:
    """Commit `step` during a later scheduler pass, after `statement_count` of the package's statements."""

    step: Execute | Clear | MarkTask | MarkRun
    statement_count: int = 1


@_define_record
class Case:
    dag: Dag
    steps: tuple
    #: For each (hour, task id), a space-separated outcome for each execution: "succeed", which is also the default,
    #: "fail", "skip", "defer", "close" for a gate, "follow:a,b" for a branch, or "items:N" for a list of N items.
    #: The second map index or loop iteration starts at the second outcome.
    outcomes: Mapping[tuple[int, str], str] = field(default_factory=dict)
    #: Whether every task goes through Airflow's task runner. Otherwise only those that a decision names do.
    uses_task_runner: bool = False
    #: Whether the states after `steps` are compared with stock Airflow's.
    is_compared: bool = False
    #: How blocking task instances are resolved after `steps`: "clear" or "mark".
    recovery: str = "clear"
