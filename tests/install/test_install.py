"""The installed package, run outside the checkout as an unprivileged user: scripts/test -m install"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import NO_BROWSER_REASON, find_chromium, run_chromium
from tests.support.processes import UV_SCRIPT, create_clean_environ, find_free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
UNPRIVILEGED_USER = "nobody" if os.geteuid() == 0 else None

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


@pytest.fixture
def home_directory():
    """A directory outside `tmp_path`, which other users cannot access."""
    with tempfile.TemporaryDirectory() as name:
        if UNPRIVILEGED_USER:
            shutil.chown(name, UNPRIVILEGED_USER)
        yield Path(name)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_up_demo_and_ui(home_directory, source):
    if not find_chromium():
        pytest.skip(NO_BROWSER_REASON)
    requirement = f"thalweg @ git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([UV_SCRIPT, "build", "--quiet", "--out-dir", home_directory, ROOT], check=True)
        (requirement,) = home_directory.glob("*.whl")
    subprocess.run(
        [UV_SCRIPT, "venv", "--quiet", "--python", Path(sys.executable).resolve(), home_directory / "venv"],
        check=True,
    )
    subprocess.run(
        [UV_SCRIPT, "pip", "install", "--quiet", "--python", home_directory / "venv", requirement], check=True
    )

    executable, log_file = home_directory / "venv" / "bin" / "thalweg", home_directory / "up.log"
    environ = {
        name: value
        for name, value in create_clean_environ(HOME=str(home_directory)).items()
        if not re.match("XDG|.*CACHE|.*WORKERS", name)
    }
    process_options = {"user": UNPRIVILEGED_USER, "cwd": home_directory, "env": environ}
    with (
        log_file.open("w") as output,
        subprocess.Popen(
            [executable, "up", "--port", str(find_free_port())],
            stdout=output,
            stderr=output,
            **process_options,
        ) as up,
    ):
        try:
            wait_until(lambda: up.poll() is not None or "Thalweg is ready" in log_file.read_text(), 300)
            assert up.poll() is None, log_file.read_text()
            subprocess.run([executable, "demo"], check=True, **process_options)
            with run_chromium() as browser:
                page = browser.new_page()
                page.goto(re.search(r"http\S+/ui/#\S+", log_file.read_text())[0])
                page.get_by_role("navigation").get_by_text("Datasets").click()
                page.get_by_role("link", name="Lineage").first.click()
                expect(page.locator(".node").nth(5)).to_be_attached()
        finally:
            up.send_signal(signal.SIGINT)
    assert up.returncode == 0 and "Traceback" not in log_file.read_text()
