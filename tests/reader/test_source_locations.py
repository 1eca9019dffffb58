import zipfile

import pytest

from policies.reader.source_locations import find_line

SOURCE = """\
with DAG("one"):
    Op(task_id="load")
    with TaskGroup("group"):
        Op(task_id="load")
    for n in range(3):
        Op(task_id=f"part_{n}")
    Op(task_id=NAME)

@dag(dag_id="two")
def build():
    Op.partial(task_id="load").expand(x=[1])
    @task.branch
    def pick(): ...

def helper(): return Op(task_id="twice")
def other(): return Op(task_id="twice")
"""


@pytest.mark.parametrize(
    ("dag_id", "task_id", "line"),
    [
        ("one", "load", 2),
        ("one", "group.load", 4),
        ("one", "part_2", 6),
        ("one", "from_a_variable", None),
        ("one", None, 1),
        ("two", None, 9),
        ("two", "load", 11),
        ("two", "pick__1", 12),
        ("one", "pick", None),
        ("one", "twice", None),
    ],
)
def test_find_line(tmp_path, dag_id, task_id, line):
    (tmp_path / "dag.py").write_text(SOURCE)
    with zipfile.ZipFile(tmp_path / "pack.zip", "w") as archive:
        archive.writestr("dag.py", SOURCE)
    assert [find_line(str(tmp_path / name), dag_id, task_id) for name in ("dag.py", "pack.zip/dag.py")] == [line, line]


def test_an_unreadable_file_has_no_line(tmp_path):
    (tmp_path / "dag.yaml").write_text("{ not python")
    assert [find_line(str(tmp_path / name), "one", "load") for name in ("dag.yaml", "gone.py")] == [None, None]
