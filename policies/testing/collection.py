"""Run `skipguard check` once, and turn its report into one pytest test for each DAG file."""

import os
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

import pytest

from policies.lint.formatters.as_json import parse_report
from policies.lint.formatters.messages import format_findings, format_unchecked
from policies.lint.formatters.report import Report, ReportedFinding
from policies.model.findings import Level


class CheckItem(pytest.Item):
    findings: Sequence[ReportedFinding]

    @classmethod
    def create_item(cls, parent: pytest.Collector, findings: Sequence[ReportedFinding]) -> Self:
        item = cls.from_parent(parent, name="skipguard")
        item.findings = findings
        item.add_marker("skipguard")
        return item

    def runtest(self) -> None:
        if self.findings:
            pytest.fail(format_findings(self.findings), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"skipguard check {self.path.name}"


class DagFile(pytest.File):
    findings: Sequence[ReportedFinding]

    def collect(self) -> Iterator[CheckItem]:
        yield CheckItem.create_item(self, self.findings)


class DagFileCollection:
    """The hooks that `--skipguard` registers."""

    def __init__(self) -> None:
        self._report = Report([], 0, [])
        self._files: set[Path] = set()
        self._directories: set[Path] = set()
        #: The findings that fail `check`, by DAG file. None has those of no DAG file.
        self._failures: dict[Path | None, list[ReportedFinding]] = defaultdict(list)

    def pytest_collection(self, session: pytest.Session) -> None:
        options = shlex.split(session.config.getoption("skipguard_options"))
        if paths := _select_paths(session.config):
            self._report = _run_check(paths, options)
        self._files = set(map(Path, self._report.dag_files))
        self._directories = {directory for file in self._files for directory in file.parents}
        for finding in self._report.findings:
            if finding.level is Level.ERROR or "--strict" in options:
                for file in finding.dag_files or [None]:
                    self._failures[Path(file) if file else None].append(finding)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """Enter a directory of DAG files even if `norecursedirs` matches its name, as `build` does by default."""
        is_excluded = collection_path in self._directories and _matches_setting(
            collection_path, config, "norecursedirs"
        )
        return False if is_excluded else None

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        collectors = yield
        if file_path not in self._files:
            return collectors
        # pytest would import any `.py` file on its command line as a test module.
        if not _matches_setting(file_path, parent.config, "python_files"):
            collectors = [collector for collector in collectors if type(collector) is not pytest.Module]
        dag_file = DagFile.from_parent(parent, path=file_path)
        dag_file.findings = self._failures[file_path]
        if not dag_file.findings and (reason := self._report.unchecked_files.get(str(file_path))):
            dag_file.add_marker(pytest.mark.skip(reason=reason))
        return [dag_file, *collectors]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        if findings := self._failures[None]:
            items.extend(session.genitems(CheckItem.create_item(session, findings)))

    def pytest_report_collectionfinish(self) -> list[str]:
        notes = format_unchecked(self._report) if self._files else ["No DAG file is among the paths."]
        return [f"skipguard: {note}" for note in notes]


def _select_paths(config: pytest.Config) -> list[Path]:
    """Return pytest's paths other than the project's tests. A project directory stands for its `dags`."""
    paths = [Path(os.path.abspath(argument.partition("::")[0])) for argument in config.args]
    if config.args_source is config.ArgsSource.TESTPATHS and (config.rootpath / "dags").is_dir():
        config.args.append(str(config.rootpath / "dags"))
        return [config.rootpath / "dags"]
    return [
        path / "dags" if (path / "dags").is_dir() and path.name != "dags" else path
        for path in paths
        if path.exists() and not _is_test_path(path, config)
    ]


def _is_test_path(path: Path, config: pytest.Config) -> bool:
    parts = Path(os.path.relpath(path, config.rootpath)).parts
    return parts[:1] in (("test",), ("tests",)) or (
        "dags" not in path.parts and _matches_setting(path, config, "python_files")
    )


def _matches_setting(path: Path, config: pytest.Config, name: str) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in config.getini(name))


def _run_check(paths: Sequence[Path], options: Sequence[str]) -> Report:
    """Run the command in a new interpreter: what a `conftest.py` has imported would change the verdict."""
    command = [sys.executable, "-P", "-m", "policies", "check", *options, "--format=json", *map(str, paths)]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode not in (0, 1) or not process.stdout:
        raise pytest.UsageError(process.stderr.strip() or f"skipguard check exited with {process.returncode}.")
    return parse_report(process.stdout)
