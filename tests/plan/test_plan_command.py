import json
import re
import shlex
from pathlib import Path

import pytest

from policies.cli import main
from policies.config.settings import ENVIRONMENT_VARIABLES

DOCS_PAGE = (Path(__file__).parents[2] / "docs/plan.md").read_text()

IMPORTS = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.sdk import DAG

def bash(task_id, **options):
    return BashOperator(task_id=task_id, bash_command="true", **options)
"""

SALES = """
with DAG("sales", schedule="@hourly"):
    has_rows = ShortCircuitOperator(task_id="has_rows", python_callable=bool)
    has_rows >> bash("load", depends_on_past=True) >> [bash("report"), bash("clean_up").as_teardown()]
"""

OTHERS = """
with DAG("plain"):
    bash("only")

with DAG("forked", schedule="@daily"):
    pick = BranchPythonOperator(task_id="pick", python_callable=lambda: "left")
    pick >> [bash("left"), bash("right", depends_on_past=True)]

with DAG("refused"):
    pick = BranchPythonOperator(task_id="pick", python_callable=lambda day: "left" if day else "right")
    pick >> [bash("left"), bash("right")] >> bash("join")
"""


@pytest.fixture
def run_skipguard(tmp_path, monkeypatch, capfd):
    """Return a function that runs a command line next to `dags/sales.py`, and returns its status and output."""
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/sales.py").write_text(IMPORTS + SALES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv(ENVIRONMENT_VARIABLES["overrides_file"], "")

    def run(command_line):
        capfd.readouterr()
        return main(shlex.split(command_line)), *capfd.readouterr()

    return run


def test_documented_output_is_current(run_skipguard):
    command_line, expected = re.search(r"\$ skipguard (plan dags)\n(.*?)```", DOCS_PAGE, re.S).groups()
    status, output, _ = run_skipguard(command_line)
    assert (status, [line.rstrip() for line in output.splitlines()]) == (0, expected.splitlines())


def test_json_lists_changed_dags_refusals_and_import_errors(run_skipguard):
    Path("dags/others.py").write_text(IMPORTS + OTHERS)
    Path("dags/broken.py").write_text("import airflow_dag_helper_that_is_missing")
    status, output, errors = run_skipguard("plan dags --format json")
    report = json.loads(output)
    dags = {dag["dag_id"]: dag for dag in report["dags"]}

    assert status == 1
    assert "broken.py does not import" in errors
    assert [Path(error["file"]).name for error in report["import_errors"]] == ["broken.py"]
    assert list(dags) == ["forked", "refused", "sales"]
    assert dags["refused"]["refused_by"] == ["never-runs"]
    assert (dags["forked"]["gates"], dags["forked"]["ordered"]) == ({"pick": "branch"}, {"right": "pick"})
    assert [report["totals"][name] for name in ("dags", "changed", "refused", "gates")] == [4, 3, 1, 3]


def test_overrides_option_applies(run_skipguard):
    Path("overrides.yaml").write_text("overrides:\n- {file: sales.py, runtime: guard}\n")
    [dag] = json.loads(run_skipguard("plan dags --overrides overrides.yaml --format json")[1])["dags"]
    assert (dag["runtime"], dag["guarded"], dag["ordered"]) == ("guard", ["load", "report"], {})


@pytest.mark.parametrize(
    ("output_format", "pattern"),
    [
        ("json", r'"fates": \{\s+"pick": "runs",\s+"left": "runs",\s+"right": "skipped"'),
        ("text", r"when +`pick` chooses `left` *\n +runs +pick, left *\n +skipped +right"),
        ("mermaid", r"<b>right</b>.*SKIPPED.*:::skipped"),
        ("dot", r'\[label="right\\nordered, guarded\\nSKIPPED"'),
    ],
)
def test_close_option_in_each_format(run_skipguard, output_format, pattern):
    Path("dags/others.py").write_text(IMPORTS + OTHERS)
    output = run_skipguard(f"plan dags/others.py --dag forked --close pick=left --format {output_format}")[1]
    assert re.search(pattern, output)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format svg", "needs --dag"),
        ("--close has_rows", "needs --dag"),
        ("--dag sale", "Did you mean `sales`"),
        ("--dag sales --close load", "has no gate `load`"),
        ("--overrides absent.yaml", "No such file"),
    ],
)
def test_rejects_invalid_arguments(run_skipguard, options, message):
    status, output, errors = run_skipguard(f"plan dags {options}")
    assert (status, output) == (2, "")
    assert message in errors


@pytest.mark.parametrize("output_format", ["dot", "mermaid"])
def test_diagram_masks_a_secret_in_a_task_id(run_skipguard, output_format):
    source = "from airflow.sdk.log import mask_secret\nmask_secret('s3cr3t0')\nwith DAG('dag'): bash('a_s3cr3t0')"
    Path("dags/secret.py").write_text(IMPORTS + source)
    status, output, _ = run_skipguard(f"plan dags/secret.py --dag dag --format {output_format}")
    assert (status, "t0" in output, "s3cr3t0" in output) == (0, True, False)
