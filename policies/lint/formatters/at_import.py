"""Format findings as the text of an import error, or as a section of a DAG's docs."""

import re
import textwrap
from collections.abc import Sequence

from policies.lint.formatters.messages import RULES_HINT, format_subject
from policies.model.findings import Finding
from policies.model.formatting import format_count

#: Airflow stores each of these texts in one database field, which on MySQL holds 64 KB.
MAX_SHOWN = 20

_HEADING = "### skipguard warnings"
_CODE_SPAN = re.compile(r"(`[^`]+`)")
_WHITESPACE = re.compile(r"\s+")
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$]")


def format_errors(errors: Sequence[Finding], total_count: int) -> str:
    """Format the first `MAX_SHOWN` of `errors`, which are among `total_count` errors of one file."""
    parts = [f"skipguard found {format_count(total_count, 'error')}."]
    for error in errors[:MAX_SHOWN]:
        location = f"{error.file}:{error.line}" if error.line else error.file
        parts.append(f"[{error.rule}] {format_subject(error)} ({location})\n{error.message}\nFix: {error.fix}")
    return "\n\n".join([*parts, *_format_footer(total_count)])


def append_warnings(doc_md: str | None, warnings: Sequence[Finding]) -> str:
    """Return the author's `doc_md` unchanged, followed by a section that replaces any earlier one.

    The section has no path or line, which would create a DAG version for each checkout or edited comment.
    """
    author_text = (doc_md or "").partition(_HEADING)[0].rstrip()
    items = [
        f"- **{warning.rule}**{_escape_markdown(f' on `{warning.task_id}`') if warning.task_id else ''}: "
        f"{_escape_markdown(warning.message)} **Fix:** {_escape_markdown(warning.fix)}"
        for warning in warnings[:MAX_SHOWN]
    ]
    section = "\n\n".join([_HEADING, "\n".join(items), *_format_footer(len(warnings))]) + "\n"
    # Airflow's API applies `inspect.cleandoc`, which must find the same margin as it would without the section.
    lines = author_text.expandtabs().split("\n")[1:]
    margin = min((len(line) - len(line.lstrip(" ")) for line in lines if line.strip(" ")), default=0)
    return f"{author_text}\n\n{textwrap.indent(section, ' ' * margin)}" if author_text else section


def _format_footer(total_count: int) -> list[str]:
    if total_count <= MAX_SHOWN:
        return [RULES_HINT]
    return [f"`skipguard check` lists the other {total_count - MAX_SHOWN:,}.", RULES_HINT]


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with only its code spans as markup."""
    parts = _CODE_SPAN.split(_WHITESPACE.sub(" ", text))
    parts[::2] = [_MARKUP.sub(lambda match: f"&#{ord(match[0])};", part) for part in parts[::2]]
    return "".join(parts)
