"""Explain why one task instance waits or was skipped."""

from collections import Counter

from sqlalchemy import select

from policies.airflow_compat.metadata.orm import (
    DagRun,
    State,
    TaskInstance,
    TaskInstanceState,
)
from policies.history.decisions import RunDecisions
from policies.history.forecast import find_force_steps, find_released, forecast_states
from policies.history.results import Cause, Explanation, Instance, RecentRun, Remedy, Selector
from policies.history.runs import Database, Run, get_run_order, select_least_successful
from policies.history.waits.dependencies import evaluate_upstream, find_required_instances, list_failed_dependencies
from policies.history.waits.graph import Traversal, WaitGraph
from policies.history.waits.root_causes import describe_node, describe_root
from policies.scheduler.attachment import attach_checks

_RECENT_RUN_COUNT = 14
_MAX_ROOTS_DESCRIBED = 10


def explain_task_instance(database: Database, selector: Selector) -> Explanation:
    attach_checks()  # A command's process has not loaded the policy, and `dependencies` must include its reasons.
    run = database.get_run(selector.dag_id, selector.run_id)
    tis = run.select_instances(selector)
    ti = select_least_successful(tis)
    explanation = explain_instance(run, ti, selector.map_index)
    if len(tis) > 1:
        counts = Counter(each.state or "waiting" for each in tis)
        states = ", ".join(f"{count} {state}" for state, count in counts.items())
        explanation.notes.append(
            f"This is one of {len(tis)} instances ({states}). Select another with --map-index or --iteration."
        )
    explanation.recent_runs.extend(_list_recent_runs(run, ti, explanation.chain))
    return explanation


def explain_instance(run: Run, ti: TaskInstance, map_index: int | None = None) -> Explanation:
    """Explain `ti`. If it is unexpanded, `map_index` is the index that a remedy offers to force."""
    database = run.database
    instance = database.describe_instance(ti).model_dump()
    if ti.task_id not in run.dag.task_dict:
        return Explanation(**instance, cause="not-waiting", message="The DAG no longer has this task.")
    decisions = RunDecisions(run)
    skip = _SkipAnalysis(run, decisions, ti)
    notes = [f"A gate skipped it, and it was {note}"] if (note := decisions.get_force_note(ti)) else []
    if ti.state == TaskInstanceState.SKIPPED:
        cause, message = skip.classify()
        remedies = [] if cause == "empty-expansion" else skip.build_remedies(map_index)
        return Explanation(
            **instance, cause=cause, message=message, gates=skip.get_gate_labels(), notes=notes, remedies=remedies
        )
    if ti.state == TaskInstanceState.SUCCESS:
        if skip.gates:
            notes.append(
                f"It succeeded, but {skip.format_reason()}. `skipguard audit` tells whether it ran after that."
            )
        return Explanation(**instance, cause="not-waiting", message="It succeeded.", notes=notes)

    graph = WaitGraph(database, is_thorough=True)
    traversal = Traversal(graph, [ti])
    roots = {root: describe_root(graph, traversal, root) for root in traversal.roots[:_MAX_ROOTS_DESCRIBED]}
    # A cause that needs a person matters more than one that needs only time.
    main_root = min(roots, key=lambda root: not roots[root].remedies)
    path = [describe_node(database, node) for node in traversal.get_path(main_root)]
    # The node that stands for a hidden or unknown target describes the sensor again.
    chain = list(dict.fromkeys(path))[1:]
    notes += [each.message for root, each in roots.items() if root is not ti or each.kind != "in-progress"]
    remedies = [remedy for each in roots.values() for remedy in each.remedies]
    remedies = [remedy for index, remedy in enumerate(remedies) if remedy not in remedies[:index]]
    cause, message = _classify_wait(graph, run, ti)
    will_skip = ti.state is None and skip.is_certain
    if will_skip:
        message += f" It will be skipped, because {skip.format_reason()}."
        remedies += skip.build_remedies(map_index)
    elif cause == "waiting-for-parents" and (past_wait := graph.get_past_wait(run, ti)):
        notes.append(f"Unless it is skipped, it will then wait for its past. {past_wait.reason}")
    return Explanation(
        **instance,
        cause=cause,
        message=message,
        gates=skip.get_gate_labels() if will_skip else [],
        chain=chain,
        blocker=chain[-1] if chain else None,
        dependencies=list_failed_dependencies(run, ti),
        notes=notes,
        remedies=remedies,
    )


def _classify_wait(graph: WaitGraph, run: Run, ti: TaskInstance) -> tuple[Cause, str]:
    waits = graph.get_waits(ti)
    states = run.database.format_states(wait.target for wait in waits if isinstance(wait.target, TaskInstance))
    if ti.state == TaskInstanceState.UPSTREAM_FAILED:
        return "upstream-failed", f"It is upstream_failed: {states or 'an upstream task had failed at that time'}."
    match waits[0].kind if waits else None:
        case "past":
            return "waiting-for-past", f"It waits for its past. {waits[0].reason}"
        case "gate":
            return "waiting-for-gate", f"It waits for a gate. {waits[0].reason}"
        case "upstream":
            return "waiting-for-parents", f"It waits for its upstream tasks: {states}."
        case "sensor":
            return "waiting-for-external", "It is a sensor that waits for another run."
        case "run":
            return (
                "waiting-for-slot",
                f"Its run is queued, and every slot is taken (max_active_runs={run.max_active_runs}).",
            )
    if ti.state is None:
        return "waiting-for-scheduler", f"It waits for no other task, and its run is {run.dag_run.state}."
    if ti.state == TaskInstanceState.FAILED:
        return "failed", "It failed. Its log says why."
    return "not-waiting", f"It is neither waiting nor skipped: its state is {ti.state}."


class _SkipAnalysis:
    """Traces the skip of one task instance, or the skip that it is about to get, back to its origin."""

    def __init__(self, run: Run, decisions: RunDecisions, ti: TaskInstance) -> None:
        self._run, self._decisions, self._ti = run, decisions, ti
        self.gates = decisions.find_skipping_gates(ti)
        self._origin, self._origin_gates = ti, self.gates
        while not self._origin_gates and self._is_skipped_by_rule(self._origin):
            skipped = [
                each for each in find_required_instances(run, self._origin) if each.state == TaskInstanceState.SKIPPED
            ]
            if not skipped:
                break
            self._origin = next(filter(decisions.find_skipping_gates, skipped), skipped[0])
            self._origin_gates = decisions.find_skipping_gates(self._origin)
        self.is_certain = bool(self.gates) or self._is_skipped_by_rule(ti)

    def _is_skipped_by_rule(self, ti: TaskInstance) -> bool:
        return evaluate_upstream(self._run, ti).next_state == TaskInstanceState.SKIPPED

    def get_gate_labels(self) -> list[str]:
        return [self._run.database.describe_instance(gate).label for gate in self._origin_gates]

    def format_reason(self) -> str:
        database = self._run.database
        gates = f"gate {database.format_labels(self._origin_gates)}"
        if self.gates:
            return f"{gates} skips it"
        reason = format_trigger_rule(self._run, self._ti)
        if self._origin is self._ti:
            return reason
        return f"{reason}; the skip starts at {gates if self._origin_gates else database.format_labels([self._origin])}"

    def classify(self) -> tuple[Cause, str]:
        if self.is_certain:
            return (
                "skipped-by-gate" if self.gates else "skipped-by-rule",
                f"It is skipped because {self.format_reason()}.",
            )
        if self._ti.hostname:
            return "skipped-on-worker", "No decision or trigger rule skips it now. Its log says what skipped it."
        if is_empty_expansion(self._run, self._ti):
            return "empty-expansion", "It is skipped because it was expanded over an empty list."
        return "skipped-otherwise", (
            "No decision or trigger rule skips it now. It was marked by a user, its run timed out or was marked, or "
            "the task that caused the skip has been cleared since."
        )

    def build_remedies(self, map_index: int | None) -> list[Remedy]:
        run, database = self._run, self._run.database
        steps = find_force_steps(run, self._decisions, self._ti)
        actions = []
        before = forecast_states(run, self._decisions)
        for index, step in enumerate(steps):
            after = forecast_states(run, self._decisions, steps[: index + 1])
            options: dict[str, object] = {"allow_others": any(ti is not step for ti in find_released(before, after))}
            if run.is_unexpanded(step):
                options |= {"map_index": map_index or 0} if step is self._ti else {"downstream": True}
            actions.append(database.describe_instance(step).build_action("force", **options))
            before = after
        remedies = []
        if actions:
            upstream = "" if steps == [self._ti] else ", and the skipped upstream tasks that it needs"
            is_one_index = run.is_unexpanded(self._ti) and self._ti in steps
            subject = f"map index {map_index or 0} of this task" if is_one_index else "this task"
            remedies.append(Remedy(purpose=f"To run {subject} anyway{upstream}", actions=actions))
        if self._origin_gates:
            actions = [
                database.describe_instance(gate).build_action("clear", downstream=True) for gate in self._origin_gates
            ]
            remedies.append(Remedy(purpose="To run the gate again, and clear every downstream task", actions=actions))
        return remedies


def build_skip_remedies(run: Run, decisions: RunDecisions, ti: TaskInstance) -> list[Remedy]:
    return _SkipAnalysis(run, decisions, ti).build_remedies(None)


def is_empty_expansion(run: Run, ti: TaskInstance) -> bool:
    return run.is_unexpanded(ti) and run.get_mapped_count(ti) == 0


def format_trigger_rule(run: Run, ti: TaskInstance) -> str:
    """Return a clause that names the trigger rule of `ti` and the upstream states that do not satisfy it."""
    upstream = find_required_instances(run, ti)
    unsuccessful = [other for other in upstream if other.state in State.finished - {TaskInstanceState.SUCCESS}]
    rule = run.get_task(ti).trigger_rule
    states = run.database.format_states(unsuccessful or upstream)
    return f"its trigger rule is {getattr(rule, 'value', rule)!r} and {states}"


def _list_recent_runs(run: Run, ti: TaskInstance, chain: list[Instance]) -> list[RecentRun]:
    database, session = run.database, run.database.session
    blocking_run_ids = [
        each.run_id for each in chain if each.dag_id == ti.dag_id and each.run_id not in (None, ti.run_id)
    ][-1:]
    has_date = run.dag_run.logical_date is not None
    order_column = DagRun.logical_date if has_date else DagRun.run_after
    query = select(DagRun).where(DagRun.dag_id == ti.dag_id, order_column <= get_run_order(run.dag_run)[0])
    dag_runs = {run.dag_run, *session.scalars(query.order_by(order_column.desc()).limit(_RECENT_RUN_COUNT))}
    dag_runs.update(database.get_run(ti.dag_id, run_id).dag_run for run_id in blocking_run_ids if run_id)
    runs = [database.add_run(dag_run) for dag_run in sorted(dag_runs, key=get_run_order)]
    same_task = (TaskInstance.dag_id == ti.dag_id, TaskInstance.task_id == ti.task_id)
    run_ids = [dag_run.run_id for dag_run in dag_runs]
    tis = session.scalars(select(TaskInstance).where(*same_task, TaskInstance.run_id.in_(run_ids))).all()
    recent_runs = []
    for each in runs:
        run_id = each.dag_run.run_id
        if own := [ti] if each is run else [other for other in tis if other.run_id == run_id]:
            fields = database.describe_instance(select_least_successful(own)).model_dump()
        else:
            fields = each.describe().model_dump() | {"task_id": ti.task_id, "state": "missing"}
        recent_runs.append(RecentRun(**fields, is_current=each is run, is_blocking=run_id in blocking_run_ids))
    return recent_runs
