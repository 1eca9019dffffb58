"""Read what release 0.1 stored: decision records, relaxed trigger rules, and removed settings and rules.

`skipguard force` also writes the decision record, because `skipmixin_key` cannot exempt a single map index.
"""

import re
from datetime import datetime

from policies.model.decisions import Decision, is_task_id_collection

DECISION_RECORD_KEY = "skipguard_decision"
DECISION_RECORD_VERSION = 1

#: An overrides file may still contain these. They have no effect, and `skipguard check` reports them as unused.
REMOVED_OPTIONS = frozenset({"order"})
REMOVED_RULES = frozenset({"past-released", "sensor-ignores-settings", "unorderable-past"})

#: Release 0.1 stored a task with the trigger rule on the right, and its author's rule in the last line of `doc_md`.
_RELAXED_RULES = {
    "all_success": "none_failed",
    "none_failed_min_one_success": "none_failed",
    "none_skipped": "all_done",
    "all_failed": "all_done",
}
_RELAXED_RULE_LINE = re.compile(
    r"skipguard applies the author's trigger rule, `(\w+)`, so that skips wait for the past\."
)


class DecisionRecordError(Exception):
    """A decision record is malformed, or has a version that this release cannot read."""


def parse_decision_record(gate_id: str, value: object) -> Decision:
    """Parse the value of `DECISION_RECORD_KEY`. It supersedes `skipmixin_key`, which may list fewer tasks."""
    match value:
        case {"version": version} if version != DECISION_RECORD_VERSION:
            raise DecisionRecordError(
                f"XCom {DECISION_RECORD_KEY!r} of task {gate_id!r} has format version {version!r}; this release reads "
                f"version {DECISION_RECORD_VERSION}. Install the same skipguard release in every component."
            )
        case {"skipped": skipped, **rest} if is_task_id_collection(skipped):
            if isinstance(forced := rest.get("forced", {}), dict):
                return Decision(frozenset(skipped), None, forced)
    raise DecisionRecordError(
        f"XCom {DECISION_RECORD_KEY!r} of task {gate_id!r} is not a decision record. Clear that task to replace it."
    )


def build_decision_record(decision: Decision) -> dict[str, object]:
    """Return the XCom value for `decision`, whose `skipped` must list every task that it skips."""
    return {"version": DECISION_RECORD_VERSION, "skipped": sorted(decision.skipped), "forced": dict(decision.forced)}


def get_author_trigger_rule(stored_rule: str, doc_md: object) -> str:
    """Return the trigger rule that the author gave to a task that is stored with `stored_rule` and `doc_md`."""
    match = _RELAXED_RULE_LINE.search(doc_md) if isinstance(doc_md, str) else None
    return match[1] if match and _RELAXED_RULES.get(match[1]) == stored_rule else stored_rule


def format_force_note(user: str, time: datetime, reason: str) -> str:
    """Return the value that a decision record stores under `forced` for one task instance."""
    return f"forced by {user} at {time.isoformat(timespec='seconds')}" + (f": {reason}" if reason else "")


def parse_force_time(note: str) -> datetime | None:
    match = re.search(r" at (\d{4}-\d\d-\d\dT[\d:]{8}\+00:00)", note)
    return datetime.fromisoformat(match[1]) if match else None
