"""Reading and writing the control topic, which every process follows."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec

from thalweg_infra.auth.signing_keys import get_key_id, load_signing_keys
from thalweg_infra.auth.tokens import sign_token
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.follower import Follower
from thalweg_infra.kafka.producer import OrderedProducer, ProducerRecord
from thalweg_infra.kafka.records import Record
from thalweg_infra.kafka.topics import fetch_partition_count, prepare_source_topic, prepare_topics
from thalweg_infra.retry import retry_until_available
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import (
    CONTROL_FORMAT_VERSION,
    Binding,
    ControlRecord,
    Token,
    Workspace,
    decode_record,
    encode_record,
)
from thalweg_schemas.records.format_versions import FORMAT_HEADER, require_supported_version

log = logging.getLogger(__name__)

_CATCH_UP_TIMEOUT_SECONDS = 15


class ControlPlane:
    """Keeps `state` current, and calls `change_listeners` after each batch of control records."""

    def __init__(self, settings: Settings, kafka_admin: KafkaAdmin) -> None:
        self.state = ControlState()
        self.change_listeners: list[Callable[[], None]] = []
        self.internal_topics = settings.internal_topics
        self._settings = settings
        self._kafka_admin = kafka_admin
        self._follower = Follower(settings, kafka_admin, settings.control_topic, self._apply_records)

    @property
    def is_synchronized(self) -> bool:
        return self._follower.is_synchronized and not self.state.restoring_backup_id

    async def follow(self) -> None:
        """Apply the control topic's records to `state`, until cancelled."""
        await self._follower.run({})

    async def run(self) -> None:
        """Like `follow`, but raise ConfigurationError during a restore: a server must not serve then."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.follow())
            await asyncio.sleep(0)
            await retry_until_available(
                "read the control plane", lambda: self.catch_up(_CATCH_UP_TIMEOUT_SECONDS)
            )
            self.change_listeners.append(lambda: require_finished_restore(self.state))
            require_finished_restore(self.state)

    async def catch_up(self, timeout: float) -> None:
        """Return once `state` includes every earlier record. Raises UnavailableError after `timeout` s."""
        await self._follower.catch_up(timeout)

    async def write(self, record: ControlRecord) -> None:
        """Return once `record` is durable and `state` includes it. Raises UnavailableError."""
        producer = OrderedProducer(self._settings, self._settings.control_topic, idempotent=False)
        producer.send([to_control_record(encode_record(record))])
        await asyncio.to_thread(producer.flush)
        await self.catch_up(_CATCH_UP_TIMEOUT_SECONDS)

    async def issue_token(self, token: Token) -> str:
        """Return the signed JWT, after recording `token` so that it can be listed and revoked."""
        key = load_signing_keys(self._settings)[0]
        await self.write(msgspec.structs.replace(token, key=get_key_id(key)))
        return sign_token(token, key)

    async def bind_topic(self, binding: Binding) -> None:
        """Record `binding`, after creating its topic if that does not exist."""
        await asyncio.to_thread(prepare_source_topic, self._kafka_admin, self._settings, binding.topic)
        await self.write(binding)

    async def create_workspace(self, name: str, *, lenient: bool = False) -> bool:
        """Return False if `name` exists, including when a concurrent call created it first.

        The caller must validate `name` against WORKSPACE_NAME_PATTERN.
        """
        if name in self.state.workspaces:
            return False
        partition_count = await asyncio.to_thread(fetch_partition_count, self._kafka_admin, self._settings)
        workspace = Workspace(name, self.state.choose_partition(partition_count), lenient, uuid.uuid4().hex)
        await self.write(workspace)
        return self.state.workspaces[name].creation_id == workspace.creation_id

    def _apply_records(self, records: list[Record]) -> None:
        for record in records:
            if FORMAT_HEADER not in record.headers:
                log.warning("Skipped control record %d, which has no Thalweg format header.", record.offset)
                continue
            require_supported_version("control format", record.headers[FORMAT_HEADER], CONTROL_FORMAT_VERSION)
            try:
                self.state.apply(decode_record(record.value))
            except msgspec.DecodeError:
                # Skipping the record is unsafe: it could revoke access.
                raise ConfigurationError(
                    f"Cannot decode the control record at offset {record.offset}: upgrade Thalweg."
                ) from None
        for listener in self.change_listeners:
            listener()


def to_control_record(value: bytes) -> ProducerRecord:
    return 0, "control", value, [(FORMAT_HEADER, b"%d" % CONTROL_FORMAT_VERSION)]


def require_finished_restore(state: ControlState) -> None:
    if state.restoring_backup_id:
        raise ConfigurationError(
            "A restore has not finished: run `thalweg restore` again, with the same file."
        )


@asynccontextmanager
async def open_control_plane(settings: Settings) -> AsyncIterator[ControlPlane]:
    """Prepare the topics and yield a synchronized control plane, for a short-lived command."""
    kafka_admin = KafkaAdmin(settings)
    await asyncio.to_thread(prepare_topics, kafka_admin, settings)
    control = ControlPlane(settings, kafka_admin)
    follower_task = asyncio.create_task(control.follow())
    try:
        await asyncio.sleep(0)
        try:
            await control.catch_up(_CATCH_UP_TIMEOUT_SECONDS)
        except UnavailableError:
            if follower_task.done():
                follower_task.result()  # raises the follower's error, which is the cause
            raise
        require_finished_restore(control.state)
        yield control
    finally:
        follower_task.cancel()
        with suppress(asyncio.CancelledError):
            await follower_task
