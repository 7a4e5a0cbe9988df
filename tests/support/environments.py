"""Cached virtual environments for third-party Python programs."""

import hashlib
import subprocess
import sys

from tests.support.processes import UV_SCRIPT, create_clean_environ
from thalweg_infra.settings import Settings


def create_environment(*requirements, python=sys.executable):
    """Install `requirements` into a virtual environment that later runs reuse, and return its path."""
    name = hashlib.sha256(" ".join([python, *requirements]).encode()).hexdigest()[:12]
    environment = Settings.load(create_clean_environ()).cache_dir / "environments" / name
    subprocess.run(
        [UV_SCRIPT, "venv", "--quiet", "--allow-existing", "--python", python, environment], check=True
    )
    subprocess.run(
        [UV_SCRIPT, "pip", "install", "--quiet", "--python", environment, *requirements], check=True
    )
    return environment
