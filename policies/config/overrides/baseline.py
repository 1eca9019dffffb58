"""Accept findings by inserting baseline entries into the overrides file, without reformatting it."""

import glob
import json
import os
import shutil
from collections.abc import Iterable

import yaml

from policies.config.overrides.document import FORMAT_VERSION, compose_root, is_null, parse_document
from policies.config.overrides.file import MAX_FILE_BYTES, read_text
from policies.config.problems import ConfigurationError
from policies.model.findings import Finding


def write_baseline(path: str, findings: Iterable[Finding]) -> None:
    """Add an entry for each finding to the file `path`, which is created if it does not exist."""
    try:
        old_text = read_text(path) if os.path.exists(path) else ""
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"cannot read {path}: {error}.") from None
    old_document = parse_document(path, old_text)
    if old_document.problems:
        raise ConfigurationError(str(old_document.problems[0]))
    items = sorted({_format_item(finding) for finding in findings})
    if not items and old_text:
        return
    new_text = _insert_items(old_text, items)
    if len(new_text.encode()) > MAX_FILE_BYTES:
        raise ConfigurationError(
            f"{path} would exceed the limit of {MAX_FILE_BYTES >> 20} MiB. Set the rule's level by glob instead."
        )
    new_document = parse_document(path, new_text)
    if new_document.problems or len(new_document.baseline) != len(old_document.baseline) + len(items):
        raise ConfigurationError(
            f"cannot add to {path} without rewriting it. Use YAML's block style, with `baseline:` on a line of its own."
        )
    _replace_atomically(path, new_text)


def _format_item(finding: Finding) -> str:
    ids = {"dag": finding.dag_id, "task": finding.task_id}
    selectors = "".join(
        f"{key}: {json.dumps(glob.escape(value), ensure_ascii=False)}, " for key, value in ids.items() if value
    )
    return f"- {{{selectors}ignore: {finding.rule}, reason: baseline}}"


def _insert_items(text: str, items: list[str]) -> str:
    """Insert `items` at the start of the baseline. PyYAML would drop the comments if it wrote the whole file."""
    newline = "\r\n" if "\r\n" in text else "\n"
    content = text.removeprefix("\ufeff")
    byte_order_mark = text.removesuffix(content)
    if content and not content.endswith("\n"):
        content += newline
    root = compose_root(content)
    lines = content.splitlines(keepends=True)
    indentation = 2
    for key, value in root.value if root else ():
        if key.value == "baseline":
            index = key.start_mark.line + 1
            start, end = value.start_mark, value.end_mark
            if is_null(value) or not value.value:
                # Remove `null` or `[]`.
                line = lines[start.line]
                lines[start.line] = line[: start.column].rstrip(" ") + line[end.column :]
            elif isinstance(value, yaml.SequenceNode):
                indentation = start.column
            break
    else:
        if root is None:
            lines.append(f"version: {FORMAT_VERSION}{newline}")
        lines.append(f"{newline}baseline:{newline}")
        index = len(lines)
    lines[index:index] = (f"{' ' * indentation}{item}{newline}" for item in items)
    return byte_order_mark + "".join(lines)


def _replace_atomically(path: str, text: str) -> None:
    """Replace the content of `path` in one step, because Airflow may read it at any time."""
    target_path = os.path.realpath(path)
    temporary_path = f"{target_path}.{os.getpid()}.tmp"
    try:
        with open(temporary_path, "xb") as file:
            file.write(text.encode())
        if os.path.exists(target_path):
            shutil.copymode(target_path, temporary_path)
        os.replace(temporary_path, target_path)
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}.") from None
    finally:
        if os.path.exists(temporary_path):
            os.remove(temporary_path)
