import pytest

from tests.generated.harness import open_harness


@pytest.fixture(scope="package")
def harness():
    with open_harness() as harness:
        yield harness
