import pytest

from tests.support.stack import Stack


@pytest.fixture
def dedicated_stack(tmp_path):
    """An embedded stack for one test, which may leave it in any state."""
    with Stack(tmp_path) as stack:
        yield stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """An embedded stack for one module. A test that injects a fault must leave it working."""
    with Stack(tmp_path_factory.mktemp("faults")) as shared_stack:
        yield shared_stack
