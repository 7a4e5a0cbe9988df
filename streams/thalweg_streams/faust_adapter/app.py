"""The configuration of an embedded Faust app."""

import asyncio
import logging
from typing import Any

import faust
from aiokafka.errors import KafkaConnectionError

from thalweg_infra.settings import Settings
from thalweg_schemas.limits import MIB
from thalweg_streams.faust_adapter.credentials import create_credentials

# In effect unlimited: a member that exceeds it never rejoins its group, and reports no error.
_MAX_POLL_INTERVAL_SECONDS = 21 * 86_400


def create_app(settings: Settings, group_id: str, instance_id: str | None) -> Any:
    """Return an app on the running event loop, not yet started. `instance_id` makes it a static member."""
    for name in ("faust", "mode"):
        logging.getLogger(name).setLevel(logging.ERROR)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # It logs every retry in an outage as an error.
    logging.getLogger("asyncio").addFilter(is_reportable_record)
    app = faust.App(
        group_id,
        broker=[f"kafka://{server.strip()}" for server in settings.require("kafka_servers").split(",")],
        broker_credentials=create_credentials(settings),
        broker_session_timeout=10,
        broker_heartbeat_interval=1,
        broker_rebalance_timeout=30,
        broker_max_poll_interval=_MAX_POLL_INTERVAL_SECONDS,
        consumer_auto_offset_reset="none",
        consumer_group_instance_id=instance_id,
        consumer_max_fetch_size=4 * MIB,  # compressed, so most of the next batch is already buffered
        consumer_metadata_max_age_ms=10_000,
        stream_recovery_delay=0,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        env_prefix="THALWEG_FAUST_",  # Otherwise another program's BROKER_URL would override `broker`.
        datadir=settings.data_dir / "faust",
        loop=asyncio.get_running_loop(),
    )
    app.finalize()
    return app


def is_reportable_record(record: logging.LogRecord) -> bool:
    """Return False for asyncio's report of an abandoned aiokafka request whose connection closed.

    aiokafka shields an offset commit from cancellation, so one that is in flight at shutdown fails with no
    caller. That is harmless: the next start resumes from the previous committed offset.
    """
    return not (record.exc_info and isinstance(record.exc_info[1], KafkaConnectionError))
