"""The injectable faults. Each sleep is the duration of a fault.

A fault returns False if it was not applicable. The caller restarts any process that has exited.
"""

import functools
import resource
import shutil
import signal
import time
from contextlib import suppress

import psutil
from confluent_kafka.admin import NewPartitions

from tests.support.processes import suspend_process

_SUSPEND_SECONDS = 12  # Exceeds the consumer group's session timeout.
_MAX_PARTITIONS = 5


def kill_process(group, run):
    run.choose_process(group).kill()
    time.sleep(run.rng.uniform(0, 1))


def suspend_projector(run):
    """Suspend a projector until it loses its partitions. It resumes with a partly written batch."""
    with suspend_process(psutil.Process(run.choose_process("projector").popen.pid)):
        time.sleep(_SUSPEND_SECONDS + run.rng.uniform(0, 2))


def terminate_projector(run):
    projector = run.choose_process("projector").popen
    projector.send_signal(signal.SIGTERM)
    projector.wait(60)


def delete_deduplication_index(run):
    process = run.choose_process(run.rng.choice(["ingest", "projector"]))
    process.kill()
    shutil.rmtree(process.directory / "ledgers", ignore_errors=True)


def add_partition(run):
    settings, admin = run.deployment.settings, run.deployment.admin
    partition_count = len(
        admin.list_topics(settings.events_topic, timeout=30).topics[settings.events_topic].partitions
    )
    if partition_count == _MAX_PARTITIONS:
        return False
    new_partitions = [
        NewPartitions(topic, partition_count + 1)
        for topic in (settings.deliveries_topic, settings.events_topic)
    ]
    for future in admin.create_partitions(new_partitions, request_timeout=60).values():
        future.result()
    run.add_workspace()
    return True


def simulate_full_disk(run):
    """Make every file write of one process fail. Unlike filling a file system, this does not require root."""
    process = psutil.Process(
        run.choose_process(run.rng.choice(["broker", "clickhouse", "ingest", "projector"])).popen.pid
    )
    limits = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    time.sleep(run.rng.uniform(1, 3))
    with suppress(psutil.NoSuchProcess):
        process.rlimit(resource.RLIMIT_FSIZE, limits)


FAULTS = {
    **{
        f"kill {group}": functools.partial(kill_process, group)
        for group in ("ingest", "projector", "read", "broker", "clickhouse")
    },
    "suspend projector": suspend_projector,
    "rebalance": terminate_projector,
    "delete deduplication index": delete_deduplication_index,
    "add partition": add_partition,
    "simulate full disk": simulate_full_disk,
}
