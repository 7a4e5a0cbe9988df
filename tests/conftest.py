import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.containers import run_backing_services  # noqa: E402
from tests.support.stack import Stack  # noqa: E402

pytest_plugins = ["pytester", "tests.support.guarantees_plugin"]


def pytest_configure():
    # A shell's background job ignores SIGINT, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The shared stack. Tests must leave it running, and isolate their data in their own workspaces."""
    with run_backing_services() as environ, Stack(tmp_path_factory.mktemp("stack"), **environ) as running:
        yield running
        assert "Traceback" not in running.up.output


@pytest.fixture
def api(stack):
    """A client with the role `administrator` in a new, empty workspace."""
    with stack.create_workspace() as client:
        yield client
