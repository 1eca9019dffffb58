"""The `pytest11` entry point. Without `--skipguard` it only adds its options."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("skipguard")
    group.addoption("--skipguard", action="store_true", help="collect one `skipguard check` test for each DAG file")
    group.addoption(
        "--skipguard-options",
        default="",
        metavar="OPTIONS",
        help='options for `skipguard check`, as in --skipguard-options="--strict --overrides skipguard.yaml"',
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("skipguard"):
        from policies.testing.collection import DagFileCollection

        config.addinivalue_line("markers", "skipguard: the result of `skipguard check` for one DAG file")
        config.pluginmanager.register(DagFileCollection(), "skipguard-collection")
