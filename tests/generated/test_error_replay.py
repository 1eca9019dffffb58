"""Each error of `check` is reproduced on stock Airflow, beside a control that `check` accepts and that succeeds."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from policies.config.overrides import get_scope
from policies.lint.engine import run_collection_rules, run_dag_rules
from policies.lint.registry import IMPORT_ERROR, RULE_CRASH, get_catalogue
from policies.model.findings import Level
from tests.generated.error_shapes import HEADER, SHAPES, WORKING_SOURCES
from tests.generated.regression_cases import LINT_ERROR_DAGS
from tests.support.sensors import build_collection, build_dags

_IMPORT_ERROR_NAMES = [name for name, shape in SHAPES.items() if shape.rule == IMPORT_ERROR]
_WORKING_SOURCES = WORKING_SOURCES | {f"{name}_control": shape.control_source for name, shape in SHAPES.items()}


class FileResult(NamedTuple):
    errors: list[dict]
    outcomes: dict[str, list[str]]


def run_module(*arguments):
    command, checkout = [sys.executable, "-m", *arguments], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True, timeout=300, check=False)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def find_errors(path):
    """Return the errors of `check --complete` for a file that imports, as in its JSON report but in this process."""
    dags = build_dags(f"__file__ = {str(path)!r}\n{path.read_text()}")
    assert dags, f"{path} defines no DAG"
    findings = [finding for dag in dags for finding in run_dag_rules(dag, get_scope(dag))]
    findings += run_collection_rules(build_collection(*dags, complete=True))
    keys = ("rule", "dag_id", "task_id", "message")
    return [{key: getattr(each, key) for key in keys} for each in findings if each.level is Level.ERROR]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Return the lint errors and the outcomes on stock Airflow, by file name."""
    sources = _WORKING_SOURCES | {name: shape.source for name, shape in SHAPES.items()}
    directory = tmp_path_factory.mktemp("dags")
    paths = {name: directory / f"{name}.py" for name in sources}
    for name, source in sources.items():
        paths[name].write_text(HEADER + source)
    # Only the command reports `import-error`.
    command_names = [name for name in sources if name.removesuffix("_control") in _IMPORT_ERROR_NAMES]
    with ThreadPoolExecutor() as executor:
        replay = executor.submit(run_module, "tests.generated.stock_replay", *paths.values())
        errors = {name: [] if name in command_names else find_errors(path) for name, path in paths.items()}
        report = run_module("policies", "check", "--format=json", *(paths[name] for name in command_names))
    for finding in report["findings"]:
        errors[Path(finding["file"]).stem].append(finding)
    outcomes = replay.result()
    return {
        name: FileResult(
            errors[name],
            {label.removeprefix(f"{name}-"): values for label, values in outcomes[name].items()},
        )
        for name in sources
    }


@pytest.mark.parametrize("name", SHAPES)
def test_error_replays(results, name):
    shape, (errors, outcomes) = SHAPES[name], results[name]

    assert {label: outcomes.get(label) for label in shape.outcomes} == shape.outcomes
    assert [error["rule"] for error in errors] == [shape.rule]
    (error,) = errors
    label = f"{error['dag_id']}.{error['task_id']}".removeprefix(f"{name}-") if error["task_id"] else "file"
    assert label == next(iter(shape.outcomes))
    assert shape.claim in error["message"]


@pytest.mark.parametrize("name", _WORKING_SOURCES)
def test_working_file_has_no_error(results, name):
    errors, outcomes = results[name]

    assert {outcome for values in outcomes.values() for outcome in values} == {"success"}, outcomes
    assert errors == []


def test_every_error_rule_has_a_replay():
    shape_counts = Counter(
        [*(shape.rule for shape in SHAPES.values()), *(rule for rule, _ in LINT_ERROR_DAGS.values())]
    )
    error_rules = {name for name, rule in get_catalogue().items() if rule.level is Level.ERROR}

    # `rule-crash` reports a fault in a rule, and predicts nothing about Airflow.
    assert shape_counts.keys() == error_rules - {RULE_CRASH}
    assert {rule for rule, count in shape_counts.items() if count < 2} == set()
