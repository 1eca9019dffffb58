import pytest

from policies.config.overrides import Scope
from policies.config.problems import log_problem
from policies.config.settings import Settings


@pytest.fixture
def path(tmp_path):
    log_problem.cache_clear()
    return tmp_path / "overrides.yaml"


@pytest.fixture
def settings(path):
    return Settings(overrides_file=str(path))


@pytest.fixture
def build_scope(path, settings):
    """Return a function that writes the overrides file, unless `text` is None, and returns a DAG's scope."""

    def build(text, dag_id="dag", file="dag.py", task_ids=("a", "b")):
        if text is not None:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Scope(settings, dag_id, file, task_ids)

    return build
