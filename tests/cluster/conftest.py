"""Fixtures for tests on a real scheduler.

A test marked with `parametrize_cases` asks for its script's result on each kind of cluster: `stock`, `guarded`,
`on_sqlite` or `on_mysql`. Any other test uses `cluster`, which has the package, and leaves its components running.
"""

from concurrent.futures import Future

import pytest

from tests.cluster.cases import run_cases
from tests.support.cluster import Cluster

_CLUSTER_OPTIONS = {
    "stock": {"package": False},
    "on_sqlite": {"database": "sqlite"},
    "on_mysql": {"database": "mysql"},
}
#: The cases of these clusters defer no task.
_WITHOUT_TRIGGERER = frozenset({"on_sqlite", "on_mysql"})


def pytest_collection_modifyitems(items):
    """Run the cases last. They occupy every core, whereas the other cluster tests mostly wait."""
    items.sort(key=lambda item: {"_other_results", "case"} <= set(item.fixturenames))


def _find_selected_cases(session, fixture_name):
    """Return the DAG file by case, for the selected tests that use `fixture_name`."""
    return {
        item.callspec.params["case"]: item.path.parent / "dags" / item.path.name.removeprefix("test_")
        for item in session.items
        if {"_other_results", "case", fixture_name} <= set(item.fixturenames)
    }


@pytest.fixture(scope="package")
def _other_results(request):
    """Run the cases on every cluster but the shared one, which cannot start until these have stopped."""
    results = {}
    for name, options in _CLUSTER_OPTIONS.items():
        if cases := _find_selected_cases(request.session, name):
            try:
                with Cluster(**options) as cluster:
                    results[name] = run_cases(cluster, cases, has_triggerer=name not in _WITHOUT_TRIGGERER)
            except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
                # Only the tests that need this cluster are skipped, or fail.
                future = Future()
                future.set_exception(error)
                results[name] = dict.fromkeys(cases, future)
    return results


@pytest.fixture(scope="package")
def cluster(_other_results):
    with Cluster() as running_cluster:
        yield running_cluster


@pytest.fixture(scope="package")
def _guarded_results(request, cluster):
    return run_cases(cluster, _find_selected_cases(request.session, "guarded"))


@pytest.fixture
def guarded(_guarded_results, case):
    return _guarded_results[case].result()


@pytest.fixture
def stock(_other_results, case):
    return _other_results["stock"][case].result()


@pytest.fixture
def on_sqlite(_other_results, case):
    return _other_results["on_sqlite"][case].result()


@pytest.fixture
def on_mysql(_other_results, case):
    return _other_results["on_mysql"][case].result()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.when == "call" and report.failed and "cluster" in item.funcargs:
        report.sections.append(("cluster", item.funcargs["cluster"].describe_health()))
    return report
