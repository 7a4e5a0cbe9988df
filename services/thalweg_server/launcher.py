"""Startup of `thalweg up`: the embedded Kafka and ClickHouse, every role, and the first workspace."""

import asyncio
import json
import shlex
import uuid
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from thalweg_infra.auth.signing_keys import load_signing_keys
from thalweg_infra.auth.tokens import SIGN_IN_LINK_MINUTES, create_sign_in_link, create_token
from thalweg_infra.control_plane.client import open_control_plane
from thalweg_infra.files import write_private_file
from thalweg_infra.processes.ports import LOOPBACK, get_port, open_listener, reserve_port
from thalweg_infra.processes.supervisor import Supervisor
from thalweg_infra.retry import retry_until_available
from thalweg_infra.settings import Settings
from thalweg_local import stack
from thalweg_local.data_directory import load_or_generate_secret, lock_data_directory, publish_settings
from thalweg_schemas.records.control import SCOPES, Membership, Token
from thalweg_schemas.timestamps import format_ms, get_current_time_ms
from thalweg_server.workers import get_worker_count, supervise_workers

_FIRST_WORKSPACE = "default"
_FIRST_USER = "admin"
_FIRST_TOKEN_LIFETIME_DAYS = 90
_FIRST_START_MARKER = "first-start"  # exists in the data directory until the first token has been printed
_READINESS_POLL_SECONDS = 0.05


async def launch_stack(settings: Settings) -> None:
    """Lock the data directory and run the stack as child processes. Blocks until a stop signal."""
    with lock_data_directory(settings.data_dir) as lock:
        supervisor = Supervisor(lock.fileno())
        await supervisor.run_until_signal(_run_stack(settings, supervisor))


async def _run_stack(settings: Settings, supervisor: Supervisor) -> None:
    with ExitStack() as sockets:
        # Bind every port before any process starts, so that a port conflict is reported immediately.
        api_listener = sockets.enter_context(open_listener(settings.host, settings.port, "--port"))
        kafka_socket = clickhouse_socket = None
        if settings.kafka_servers is None:
            kafka_socket = sockets.enter_context(
                reserve_port(settings.kafka_port, "--kafka-port", preferred_port=5092)
            )
            settings = stack.configure_local_kafka(settings, kafka_socket)
        if settings.clickhouse_url is None:
            clickhouse_socket = sockets.enter_context(
                reserve_port(settings.clickhouse_port, "--clickhouse-port", preferred_port=5123)
            )
            settings = stack.configure_local_clickhouse(settings, clickhouse_socket)
        projector_socket = sockets.enter_context(reserve_port(None, "--port"))
        settings = stack.configure_signing_keys(settings).replace(
            workers=get_worker_count(settings, cores_per_worker=3)
        )
        # With a static instance id, a restarted projector need not wait for its old session to time out.
        instance = settings.projector_instance or load_or_generate_secret(settings.data_dir, "instance")[:16]
        projector_settings = settings.replace(
            host=LOOPBACK, port=get_port(projector_socket), projector_instance=instance
        )

        async with asyncio.TaskGroup() as tasks:
            if clickhouse_socket:
                tasks.create_task(
                    supervisor.supervise(stack.create_clickhouse_process(settings, clickhouse_socket))
                )
            if kafka_socket:
                tasks.create_task(
                    supervisor.supervise(
                        await asyncio.to_thread(stack.create_kafka_process, settings, kafka_socket)
                    )
                )
            publish_settings(settings)
            tasks.create_task(
                supervise_workers(
                    supervisor, "The projector", ["projector"], projector_settings, projector_socket
                )
            )
            # Before the API starts, so that `/readyz` implies that the first workspace exists.
            first_token = await retry_until_available("reach Kafka", lambda: _prepare_first_start(settings))
            tasks.create_task(
                supervise_workers(supervisor, "The API", ["ingest", "read"], settings, api_listener)
            )
            for role_settings in (settings, projector_settings):
                while not await asyncio.to_thread(_is_ready, role_settings):  # noqa: ASYNC110
                    await asyncio.sleep(_READINESS_POLL_SECONDS)
            supervisor.has_started = True
            signed_token = None
            if first_token is not None:
                signed_token = await retry_until_available(
                    "reach Kafka", lambda: _issue_token(settings, first_token)
                )
            _print_startup_message(settings, signed_token)
            (settings.data_dir / _FIRST_START_MARKER).unlink(missing_ok=True)


def _is_ready(settings: Settings) -> bool:
    connection = HTTPConnection(urlsplit(settings.url).netloc, timeout=1)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except OSError, HTTPException:
        return False
    finally:
        connection.close()


async def _prepare_first_start(settings: Settings) -> Token | None:
    """Create the first workspace and return its token, not yet issued. None if a start has succeeded."""
    marker = settings.data_dir / _FIRST_START_MARKER
    async with open_control_plane(settings) as control:
        if control.state.tokens and not marker.exists():
            return None
        write_private_file(marker, "")
        await control.create_workspace(_FIRST_WORKSPACE)
        await control.write(Membership(_FIRST_WORKSPACE, _FIRST_USER, "administrator"))
        return create_token(_FIRST_USER, _FIRST_WORKSPACE, SCOPES, _FIRST_TOKEN_LIFETIME_DAYS * 86_400)


async def _issue_token(settings: Settings, token: Token) -> str:
    async with open_control_plane(settings) as control:
        return await control.issue_token(token)


def _print_startup_message(settings: Settings, token: str | None) -> None:
    if token is not None:
        event = {
            "eventType": "COMPLETE",
            "eventTime": format_ms(get_current_time_ms()),
            "producer": "urn:thalweg:hello",
            "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json",
            "run": {"runId": str(uuid.uuid4())},
            "job": {"namespace": "hello", "name": "first_job"},
        }
        print(
            f"Created the workspace {_FIRST_WORKSPACE}. Its administrator's token lasts "
            f"{_FIRST_TOKEN_LIFETIME_DAYS} days, and is shown only now:\n\n"
            f"  export THALWEG_TOKEN={token}\n\nSend a first event:\n\n"
            f'  curl {settings.url}/api/v1/lineage -H "Authorization: Bearer $THALWEG_TOKEN" '
            f"-H 'Content-Type: application/json' -d {shlex.quote(json.dumps(event))}\n"
        )
    print(
        f"This link opens the UI once, within {SIGN_IN_LINK_MINUTES} minutes. "
        "`thalweg link` prints another.\n\n"
        f"  {create_sign_in_link(settings.url, load_signing_keys(settings)[0])}\n"
    )
    print(
        f"Thalweg is ready at {settings.url}, with its data in {settings.data_dir}. Ctrl-C stops it.",
        flush=True,
    )
