"""The shell commands in the README and the docs, run against a dedicated stack."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.factories import make_dataset, make_run_event
from tests.support.processes import create_clean_environ

ROOT = Path(__file__).parents[2]
# Other tests run these, or they need Docker, Marquez or a ClickHouse server.
SKIPPED_COMMANDS = re.compile(
    r"^(scripts/(?!thalweg)|pip |docker |pg_dump |thalweg analyst |thalweg delivery reject ).*", re.MULTILINE
)
STREAMING_COMMANDS = re.compile(r"^(thalweg tail|curl -N) .*", re.MULTILINE)


def test_documented_commands_succeed(dedicated_stack, tmp_path):
    stack, token = dedicated_stack, dedicated_stack.first_token
    sign_in_token = re.search(rf"{stack.url}/ui/#(\S+)", stack.up.output)[1]
    assert stack.create_client(sign_in_token).post("/ui/session", headers={"Thalweg-UI": "1"}).is_success
    stack.create_client(token).deliver(
        make_run_event(outputs=[make_dataset("dwh.orders", "postgres://warehouse:5432")])
    )
    (tmp_path / "events.ndjson.gz").write_bytes(gzip.compress(json.dumps(make_run_event()).encode()))
    (tmp_path / "logs").mkdir()
    tokens = {"THALWEG_TOKEN": token, "OTHER_TOKEN": stack.create_workspace().token}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environ = create_clean_environ(THALWEG_DATA_DIR=str(stack.data_dir), PATH=path)
    # Reverse order puts access.md last, because it retires the signing key.
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"), reverse=True)]
    script_count = 0

    for page in pages:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            script = re.sub(
                r"http://127.0.0.1:5080|https://thalweg.example.com",
                stack.url,
                SKIPPED_COMMANDS.sub("", block),
            )
            for documented, replacement in {
                "scripts/thalweg": "thalweg",
                "<token>": token,
                "my-consumer": "cat",
                "key retire": "key retire --force",
                "curl ": "curl --fail ",
                "curl --fail -N": "curl -N --fail",
            }.items():
                script = script.replace(documented, replacement)
            script = STREAMING_COMMANDS.sub(lambda line: f"timeout 1.5 {line[0]} || [ $? = 124 ]", script)
            variables = "".join(f"{name}={value}\n" for name, value in tokens.items())
            result = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", variables + script],
                cwd=tmp_path,
                env=environ,
                capture_output=True,
                text=True,
            )
            assert result.returncode == 0, (page.name, block, result.stderr)
            script_count += bool(script.strip())
    assert script_count > 15 and (tmp_path / "events.parquet").exists()
