"""Read the overrides file, and cache it until it changes."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator

from policies.config.overrides.document import Document, parse_document
from policies.config.overrides.entry import Entry, EntryIndex
from policies.config.problems import ConfigurationProblem
from policies.model.formatting import format_suggestion

MAX_FILE_BYTES = 4 * 2**20


class OverridesFile:
    """The content of the overrides file.

    A baseline can be long and matters only to a DAG with a finding, so it is parsed on first use.
    """

    def __init__(self, path: str, text: str, read_problem: ConfigurationProblem | None = None) -> None:
        self.path = path
        self._text = text
        head = _remove_trailing_baseline(text)
        document = parse_document(path, head)
        if head == text:
            self._document = document
        elif document.problems:  # The cut may have caused them.
            document = self._document
        self.overrides = EntryIndex(document.overrides)
        #: The problems that concern every DAG.
        self.problems = [read_problem] if read_problem else document.problems

    @functools.cached_property
    def _document(self) -> Document:
        return parse_document(self.path, self._text)

    @functools.cached_property
    def baseline(self) -> EntryIndex:
        """Return the baseline. If it is not valid YAML, return one invalid entry that matches every DAG."""
        problems = tuple(problem for problem in self._document.problems if problem not in self.problems)
        return EntryIndex([Entry(problems[0].line or 1, problems=problems)] if problems else self._document.baseline)

    def list_entries(self) -> list[Entry]:
        return [*self.overrides.entries, *self.baseline.entries]

    def find_entry_problems(
        self, entries: Iterable[Entry], rule_names: Collection[str] | None
    ) -> Iterator[ConfigurationProblem]:
        """Yield the problems of `entries`, including each rule that is not in `rule_names`, if that is given."""
        for entry in entries:
            yield from entry.problems
            if rule_names is not None:
                for name in entry.rule_names:
                    if name not in rule_names:
                        message = f"unknown rule `{name}`.{format_suggestion(name, rule_names)}"
                        yield ConfigurationProblem(message, self.path, entry.line)


def load_file(path: str) -> OverridesFile:
    """Return the content of `path`. A file that cannot be read has no entries and one problem."""
    try:
        status = os.stat(path)
        return _load_revision(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))
    except OSError as error:
        return OverridesFile(path, "", ConfigurationProblem(f"cannot be read: {error.strerror}.", path))
    except ValueError as error:
        return OverridesFile(path, "", ConfigurationProblem(f"cannot be read: {error}.", path))


def read_text(path: str) -> str:
    """Return the text of `path`, with its line endings and byte order mark. Raise OSError or ValueError."""
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ValueError("it must be saved as UTF-8") from None


@functools.lru_cache(maxsize=1)
def _load_revision(path: str, revision: tuple[int, ...]) -> OverridesFile:
    return OverridesFile(path, read_text(path))


def _remove_trailing_baseline(text: str) -> str:
    """Return `text` without the entries of `baseline` if no top-level key follows them, else unchanged."""
    head, key, tail = text.partition("\nbaseline:")
    return head + key if all(line[:1] in " -#" for line in tail.splitlines()) else text
