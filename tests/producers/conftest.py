import os
import subprocess

import pytest

from tests.support.environments import create_environment
from tests.support.processes import create_clean_environ


@pytest.fixture
def install_tool(api, tmp_path):
    """A function that installs requirements into a virtual environment and returns a command runner."""

    def install_requirements(*requirements, **options):
        environment = create_environment(*requirements, **options)

        def run_command(*command, **environ):
            environ |= {"PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
            result = subprocess.run(
                command, env=create_clean_environ(**environ), cwd=tmp_path, capture_output=True, text=True
            )
            assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
            api.deliver({})  # A marker: once it is rejected, every earlier delivery is projected.

        return run_command

    return install_requirements
