"""What `why`, `clear`, `requeue` and `force` share: their options, their access to Airflow, and their output."""

import argparse
import contextlib
import getpass
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TextIO

from policies.cli import UsageError, add_format_option
from policies.history.connection import open_session
from policies.history.results import (
    MAX_REASON_LENGTH,
    ActionName,
    ActionRequest,
    ActionResult,
    Explanation,
    HistoryError,
    Remedy,
    RootCausePage,
    RootCauseQuery,
    Selector,
    is_valid_text,
)
from policies.model.formatting import format_list

if TYPE_CHECKING:
    from policies.web.client import ApiClient

_SECONDS_BY_UNIT = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION_TERM = r"(\d{1,6}(?:\.\d+)?)\s*([wdhms])"
#: Wider than any table, so that a row is never wrapped or cut: ids must stay intact for copying and for `grep`.
_TABLE_WIDTH = 10_000
_API_ADVICE = " Without database access, use --api-url."


class DatabaseClient:
    """Has the methods of `ApiClient`, on the metadata database. The service imports Airflow, so it loads late."""

    def explain_task_instance(self, selector: Selector) -> Explanation:
        with open_session(_API_ADVICE) as session:
            from policies.history import service

            return service.explain_task_instance(session, selector)

    def list_root_causes(self, query: RootCauseQuery) -> RootCausePage:
        with open_session(_API_ADVICE) as session:
            from policies.history import service

            return service.list_root_causes(session, query)

    def apply_action(self, request: ActionRequest) -> ActionResult:
        with open_session(_API_ADVICE) as session:
            from policies.history import service

            return service.apply_action(session, request, user=_get_user_name())


def create_client(arguments: argparse.Namespace) -> ApiClient | DatabaseClient:
    if arguments.api_url is None:
        return DatabaseClient()
    from policies.web.client import ApiClient

    return ApiClient(arguments.api_url)


@contextlib.contextmanager
def report_history_errors() -> Iterator[None]:
    try:
        yield
    except HistoryError as error:
        raise UsageError(escape_control_characters(str(error))) from error


def _get_user_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # A container may run under a user id that has no name.
        return "unknown"


def parse_text(text: str) -> str:
    """Parse an id or a reason."""
    if not is_valid_text(text):
        raise argparse.ArgumentTypeError(f"{text!a} is not valid UTF-8")
    return text


def parse_duration(text: str) -> timedelta:
    """Parse an argument such as `90s`, `2h` or `1d 12h`."""
    if len(text) > 40 or not re.fullmatch(rf"(?:\s*{_DURATION_TERM})+\s*", text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 30m, 2h, 1d12h or 2w")
    terms = re.findall(_DURATION_TERM, text.lower())
    return timedelta(seconds=sum(float(number) * _SECONDS_BY_UNIT[unit] for number, unit in terms))


def add_instance_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--map-index", type=int, metavar="N", help="the instance of a mapped task")
    parser.add_argument("--iteration", type=int, metavar="N", help="the iteration of a task-group loop")


def add_client_options(parser: argparse.ArgumentParser) -> None:
    help_text = "use Airflow's API server, with the token in AIRFLOW_CLI_TOKEN, in place of the database"
    parser.add_argument("--api-url", type=parse_text, metavar="URL", help=help_text)
    add_format_option(parser)


def add_action_arguments(parser: argparse.ArgumentParser, *, has_task: bool = True) -> None:
    parser.add_argument("dag_id", type=parse_text, metavar="DAG")
    parser.add_argument("run_id", type=parse_text, metavar="RUN", help="a run id")
    if has_task:
        parser.add_argument("task_id", type=parse_text, metavar="TASK")
        add_instance_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    parser.add_argument("--reason", type=parse_text, default="", metavar="TEXT", help="for Airflow's audit log")
    add_client_options(parser)


def run_action(action: ActionName, arguments: argparse.Namespace) -> int:
    """Apply the action that `arguments` describe, and print the result. Return 1 if it was refused."""
    if len(arguments.reason) > MAX_REASON_LENGTH:
        raise UsageError(f"--reason has {len(arguments.reason)} characters; the limit is {MAX_REASON_LENGTH}.")
    request = ActionRequest.model_validate({**vars(arguments), "action": action})
    with report_history_errors():
        result = create_client(arguments).apply_action(request)
    if arguments.format == "json":
        print(result.model_dump_json(indent=2, ensure_ascii=True))
        return 0 if result.done else 1
    # The message shortens long lists, and a preview or a list of skipped work must be complete.
    groups = {
        "To clear": result.changed if result.dry_run and action != "requeue" else [],
        "Archived loop iterations": result.archived,
        "Also running as a result": result.released,
        "Still skipped": result.still_skipped,
    }
    details = [
        f"{title}: {format_list([each.label for each in group], None)}" for title, group in groups.items() if group
    ]
    print_lines([result.message, *details, *format_remedies(result.remedies)])
    return 0 if result.done else 1


def format_remedies(remedies: Iterable[Remedy]) -> list[str]:
    lines: list[str] = []
    for remedy in remedies:
        lines += ["", f"{remedy.purpose}:" if remedy.commands else remedy.purpose]
        lines += [f"  {command}" for command in remedy.commands]
    return lines


def format_age(seconds: int) -> str:
    return str(timedelta(seconds=max(0, seconds)))


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    lines = Console(width=_TABLE_WIDTH).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def escape_control_characters(text: str) -> str:
    """Escape what a terminal would interpret. A run id or a reason can contain it."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_lines(lines: Iterable[str], file: TextIO | None = None) -> None:
    for line in lines:
        print(escape_control_characters(line), file=file)
