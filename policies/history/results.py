"""The requests and results that the commands, the REST endpoints and the pages share. Imports no Airflow."""

import re
import shlex
from datetime import datetime, timedelta
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, computed_field

from policies.model.decisions import format_instance_label

MAX_REASON_LENGTH = 500
#: The length of `RootCause.blocked`; `RootCause.blocked_count` is not limited.
MAX_BLOCKED_LISTED = 50

type ActionName = Literal["clear", "requeue", "force"]

type Cause = Literal[
    "waiting-for-past",
    "waiting-for-parents",
    "waiting-for-gate",
    "waiting-for-slot",
    "waiting-for-external",
    "waiting-for-scheduler",
    "skipped-by-gate",
    "skipped-by-rule",
    "skipped-on-worker",
    "empty-expansion",
    "skipped-otherwise",
    "failed",
    "upstream-failed",
    "not-waiting",
]

type RootCauseKind = Literal[
    "failed",  # A task instance or run finished in a state that its dependents do not accept.
    "in-progress",  # It needs only time.
    "paused",  # Its DAG or backfill is paused, or its DAG is stale.
    "missing-instance",  # The run has no instance of the task.
    "run-not-created",  # A sensor waits for a run that does not exist yet.
    "run-never-created",  # A sensor waits for a run that the schedule will never create.
    "unknown-target",  # Only a sensor's log tells which run it waits for, and that log is not available.
    "deadlock",  # The waits form a cycle, usually through `max_active_runs`.
    "hidden",  # A sensor waits for a DAG that the user may not read.
]


class HistoryError(Exception):
    """A request is invalid, or the data that it needs cannot be read. The message is for the user."""


class NotFoundError(HistoryError):
    """A request names a DAG, run, task, map index or iteration that does not exist."""


def is_valid_text(value: str) -> bool:
    """Return whether every database driver accepts `value`. Python decodes invalid UTF-8 in argv as surrogates."""
    return not re.search(r"[\0\ud800-\udfff]", value)


class Selector(BaseModel):
    """Identifies a run or, with `task_id`, task instances. None selects every map index or loop iteration."""

    model_config = ConfigDict(frozen=True)

    dag_id: str
    run_id: str
    task_id: str | None = None
    map_index: int | None = None
    iteration: int | None = None
    #: Airflow's own coordinates, which its pages pass in place of `map_index` and `iteration`.
    region_id: UUID | None = None
    region_index: int | None = None

    def format_command(self, name: str, *flags: str) -> str:
        """Return the shell command that calls `skipguard <name>` on this selection."""
        ids = [self.dag_id, self.run_id, *([] if self.task_id is None else [self.task_id])]
        indexes = {"--map-index": self.map_index, "--iteration": self.iteration}
        options = [word for flag, index in indexes.items() if index is not None for word in (flag, str(index))]
        options += flags
        words = [*options, "--", *ids] if any(word.startswith("-") for word in ids) else [*ids, *options]
        return shlex.join(["skipguard", name, *words])


class ActionRequest(Selector):
    action: ActionName
    downstream: bool = False
    #: Lets `force` proceed although other waiting task instances would then run.
    allow_others: bool = False
    dry_run: bool = False
    #: For Airflow's audit log.
    reason: Annotated[str, Field(max_length=MAX_REASON_LENGTH), AfterValidator(lambda text: " ".join(text.split()))] = (
        ""
    )


class RootCauseQuery(BaseModel):
    #: Selects the root causes that block this DAG, or this run of it. The cause itself may be in another DAG.
    dag_id: str | None = None
    run_id: str | None = None
    older_than: timedelta | None = None
    limit: Annotated[int, Field(ge=1)] | None = None
    offset: Annotated[int, Field(ge=0)] = 0


class Instance(BaseModel):
    """A task instance or, if `task_id` is None, a run. `state` is `missing` if it does not exist."""

    model_config = ConfigDict(frozen=True)

    dag_id: str
    #: None if the run does not exist.
    run_id: str | None
    task_id: str | None = None
    map_index: int = -1
    #: The iteration of the enclosing task-group loop, as Airflow numbers it.
    iteration: int | None = None
    #: Airflow's own coordinates, for links. None outside a mapped or looped region.
    region_id: str | None = None
    region_index: int | None = None
    state: str | None = None
    run_state: str | None = None
    logical_date: datetime | None = None

    @property
    def label(self) -> str:
        """Return `load`, `load[3]` or `load (iteration 2)`; for a run, an empty string."""
        label = format_instance_label(self.task_id or "", self.map_index)
        return label if self.iteration is None else f"{label} (iteration {self.iteration})"

    def get_selector(self) -> Selector:
        return Selector(
            dag_id=self.dag_id,
            run_id=self.run_id or "",
            task_id=self.task_id,
            map_index=self.map_index if self.map_index >= 0 else None,
            iteration=self.iteration,
        )

    def build_action(self, action: ActionName, **options: object) -> ActionRequest:
        return ActionRequest.model_validate({**self.get_selector().model_dump(), "action": action, **options})


class Remedy(BaseModel):
    purpose: str
    #: To be applied in order. Empty if `purpose` describes a step that `skipguard` has no command for.
    actions: list[ActionRequest] = []
    _client_flags: tuple[str, ...] = ()

    def model_post_init(self, context: dict[str, str] | None, /) -> None:
        """Take `api_url` from the validation context, so that `commands` work where there is no database access."""
        if context:
            self._client_flags = ("--api-url", context["api_url"])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def commands(self) -> list[str]:
        return [
            action.format_command(
                action.action,
                *(["--downstream"] if action.downstream else []),
                *(["--allow-others"] if action.allow_others else []),
                *self._client_flags,
            )
            for action in self.actions
        ]


class RecentRun(Instance):
    """The explained task in one run. Of several instances there, this is the least successful."""

    is_current: bool = False
    is_blocking: bool = False


class FailedDependency(BaseModel):
    name: str
    reason: str


class Explanation(Instance):
    cause: Cause
    message: str
    #: The labels of the gates at which its skip starts.
    gates: list[str] = []
    #: What it waits for, each element waiting for the next. It ends before a DAG that the user may not read.
    chain: list[Instance] = []
    #: The last element of `chain`.
    blocker: Instance | None = None
    #: What Airflow shows in the task instance's details.
    dependencies: list[FailedDependency] = []
    notes: list[str] = []
    remedies: list[Remedy] = []
    #: Oldest first. It includes the blocking run of the same DAG, however old that is.
    recent_runs: list[RecentRun] = []


class RootCause(BaseModel):
    kind: RootCauseKind
    #: The blocking task instance or run. For the kinds `hidden` and `unknown-target`, the waiting sensor.
    instance: Instance
    message: str
    #: When the oldest wait behind it began.
    since: datetime
    age_seconds: int
    #: The number of blocked task instances, including those in queued runs, and of the runs that contain them.
    blocked_count: int
    blocked_run_count: int
    #: The first `MAX_BLOCKED_LISTED`. A run that waits for a slot is one element.
    blocked: list[Instance]
    remedies: list[Remedy]


class RootCausePage(BaseModel):
    #: Oldest first.
    root_causes: list[RootCause]
    #: The number of root causes before `limit` and `offset` apply.
    total_count: int
    #: One message for each DAG that could not be examined.
    errors: list[str] = []


class ActionResult(BaseModel):
    dag_id: str
    run_id: str
    task_id: str | None
    map_index: int
    #: False if the action was refused. In a dry run, True means that it would be applied.
    done: bool
    dry_run: bool
    message: str
    #: The task instances that it clears or the run that it requeues, in their state before the action.
    changed: list[Instance] = []
    #: The later loop iterations that Airflow archives, because the loop decides again whether to continue.
    archived: list[Instance] = []
    #: For `force`: the gates whose decision it changes, the waiting task instances that run as a result, and the
    #: downstream task instances that stay skipped.
    gates: list[Instance] = []
    released: list[Instance] = []
    still_skipped: list[Instance] = []
    remedies: list[Remedy] = []
