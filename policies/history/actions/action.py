"""What the three actions share."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from policies.airflow_compat.metadata.orm import (
    Log,
    NotFullyPopulated,
    State,
    TaskInstance,
    TaskInstanceState,
    clear_task_instances_for_runs,
    select_loop_clear_scope,
)
from policies.history.results import ActionRequest, ActionResult, HistoryError, Instance, Remedy
from policies.history.runs import Run


class ActionRefused(Exception):
    """The request is valid, but the state of the run does not permit it."""

    def __init__(self, reason: str, remedies: Iterable[Remedy] = ()) -> None:
        super().__init__(reason)
        self.remedies = list(remedies)


@dataclass
class Action:
    run: Run
    request: ActionRequest
    user: str

    def select_failed_targets(self) -> list[TaskInstance]:
        """Return the failed task instances that the request names or, if none has failed, its only instance."""
        failed = [ti for ti in self.run.select_instances(self.request) if ti.state == TaskInstanceState.FAILED]
        if not failed:
            return [self.select_target()]
        self.run.get_task(failed[0])
        return failed

    def select_target(self) -> TaskInstance:
        """Return the one task instance that the request names."""
        ti, *others = self.run.select_instances(self.request)
        if others:
            iterations = {instance.iteration for instance in self.describe_instances([ti, *others])}
            option = "--iteration" if len(iterations) > 1 else "--map-index"
            raise HistoryError(f"Task {ti.task_id!r} has {len(others) + 1} instances. Select one with {option}.")
        self.run.get_task(ti)
        self._require_idle(ti)
        return ti

    def _require_idle(self, ti: TaskInstance) -> None:
        if ti.state is not None and ti.state not in State.finished:
            raise ActionRefused(f"the state of {self.run.database.format_labels([ti])} is {ti.state}.")

    def find_downstream(self, tis: list[TaskInstance]) -> list[TaskInstance]:
        """Return the downstream instances that Airflow matches to the map indexes and iterations of `tis`."""
        return self._find_relatives(tis, is_downstream=True)

    def find_setups_and_teardowns(self, tis: list[TaskInstance]) -> list[TaskInstance]:
        """Return those that have run and that Airflow clears with `tis`, which would otherwise lack their resource."""
        relatives = self._find_relatives(tis, is_downstream=False) if self.run.has_setups else []
        for ti in relatives:
            self._require_idle(ti)
        return [ti for ti in relatives if ti.state in (TaskInstanceState.SUCCESS, TaskInstanceState.FAILED)]

    def _find_relatives(self, tis: list[TaskInstance], *, is_downstream: bool) -> list[TaskInstance]:
        try:
            scope = select_loop_clear_scope(
                tis,
                downstream=is_downstream,
                include_setups_and_teardowns=not is_downstream,
                later_loop_iterations=False,
                session=self.run.database.session,
            )
        except NotFullyPopulated as error:
            raise HistoryError(f"Cannot match the map indexes related to {tis[0].task_id!r}: {error}") from error
        return self._find_by_id(set(scope.retry_ids) - {ti.id for ti in tis})

    def clear_instances(self, tis: list[TaskInstance]) -> tuple[list[Instance], list[Instance]]:
        """Clear `tis` unless this is a dry run. Return the cleared and the archived instances, as they were before."""
        session = self.run.database.session
        scope = select_loop_clear_scope(tis, downstream=False, session=session)
        cleared = self.describe_instances(self._find_by_id(scope.retry_ids))
        archived = self.describe_instances(self._find_by_id(scope.archive_ids))
        if not self.request.dry_run:
            clear_task_instances_for_runs(tis, session=session)
        return cleared, archived

    def _find_by_id(self, ids: Collection[object]) -> list[TaskInstance]:
        return [ti for ti in self.run.get_instances(self.run.sorted_task_ids) if ti.id in ids]

    def describe_instances(self, tis: Iterable[TaskInstance]) -> list[Instance]:
        return [self.run.database.describe_instance(ti) for ti in tis]

    def write_log(self, ti: TaskInstance, **details: object) -> None:
        """Add a row to Airflow's audit log, unless this is a dry run."""
        if not self.request.dry_run:
            target = self.run.database.describe_instance(ti)
            ids = target.model_dump(include={"dag_id", "run_id", "task_id", "map_index", "logical_date"})
            # Without this id, Airflow lists the row once for each attempt, and never on a loop iteration's page.
            ids |= {"task_instance_id": ti.id, "try_number": ti.try_number}
            extra = json.dumps({**details, "reason": self.request.reason})
            self.run.database.session.add(Log(f"skipguard_{self.request.action}", owner=self.user, extra=extra, **ids))

    def build_result(self, message: str, *, done: bool = True, **fields: object) -> ActionResult:
        request = self.request
        ids = request.model_dump(include={"dag_id", "run_id", "task_id", "dry_run"})
        map_index = -1 if request.map_index is None else request.map_index
        return ActionResult.model_validate({**ids, "map_index": map_index, "done": done, "message": message, **fields})
