import pytest


@pytest.mark.parametrize(
    ("source", "expected_line", "expected_message"),
    [
        ("import sys; sys.exit(3)", 2, "SystemExit: 3"),
        ("import os; os._exit(0)", None, "The import ended its process with status 0."),
        ("import ctypes; ctypes.string_at(0)", None, "The import crashed with signal 11 (Segmentation fault)."),
        ("\ndef (", 3, "SyntaxError: invalid syntax"),
        ("input()", 2, "EOFError: EOF when reading a line"),
        ("import helper\nhelper.fail()", 3, "ValueError: no (raised at helper.py:2)"),
        ("raise ValueError('first\\n  second')", 2, "ValueError: first\n  second"),
        (
            "try: import absent\nexcept ImportError: raise RuntimeError('no script')",
            3,
            "RuntimeError: no script\nCaused by: ModuleNotFoundError: No module named 'absent'",
        ),
        ("raise OSError('outer') from KeyError('inner')", 2, "OSError: outer\nCaused by: KeyError: 'inner'"),
        ("raise ExceptionGroup('all', [KeyError('a')])", 2, "ExceptionGroup: all (1 sub-exception)\nKeyError: 'a'"),
    ],
)
def test_reports_the_exception_and_its_causes(run_check, source, expected_line, expected_message):
    result = run_check(".", files={"flow.py": source, "helper.py": "def fail(): raise ValueError('no')"})
    assert result.select_fields("rule", "file", "line", "message") == [
        ("import-error", "flow.py", expected_line, expected_message)
    ]


def test_reports_each_cause_once_with_its_files(run_check):
    files = {f"dags/{name}.py": "from operators.names import NAME" for name in "abc"}
    files |= {"operators/names.py": "", "dags/x.py": "def (", "dags/y.py": "def ("}
    result = run_check("dags", files=files)
    assert result.select_fields("dag_files") == [
        (["dags/a.py", "dags/b.py", "dags/c.py"],),
        (["dags/x.py"],),
        (["dags/y.py"],),
    ]
    assert "`PYTHONPATH=.`" in result.findings[0]["fix"]
    assert "The same error in 2 more files: dags/b.py:2, dags/c.py:2" in run_check("dags", "--format", "text").stdout


def test_reports_every_rejected_dag_of_a_file(run_check):
    source = "for name in 'abc':\n    with DAG(name): EmptyOperator(task_id=name, executor='Absent')"
    messages = [finding["message"] for finding in run_check(".", files={"flow.py": source}).findings]
    assert [message.split("'")[1] for message in messages] == ["a", "b", "c"]


def test_a_file_that_exceeds_the_timeout_is_an_error(run_check):
    files = {
        "sleeps.py": "import time\ntime.sleep(600)",
        "uninterruptible.py": "import signal, time; signal.setitimer(0, 0); time.sleep(600)",
    }
    sleeps, uninterruptible = run_check(".", "--timeout", "2", "-j", "2", files=files).findings
    assert sleeps["line"] == 3 and "DagBag import timeout" in sleeps["message"]
    assert uninterruptible["message"] == "The import was killed after 5 s."


def test_explains_a_package_of_the_project_that_is_also_named_policies(run_check):
    files = {"dags/flow.py": "from policies.retention import DAYS", "dags/policies/retention.py": "DAYS = 30"}
    (finding,) = run_check("dags", files=files).findings
    assert "dags/policies and skipguard's package" in finding["message"] and finding["fix"].startswith("Rename")
