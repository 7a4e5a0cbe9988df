"""A projector's report on one partition. It is the metadata of the consumer group's offset commit."""

from typing import Literal

import msgspec

STALL_TIMEOUT_SECONDS = 20  # without a commit while records wait

StallReason = Literal["query_error", "dependency_unavailable", "slow_commit", "no_projector"]


class Stall(msgspec.Struct, frozen=True):
    """Why a partition makes no progress. All its workspaces see `message`, so it quotes no data."""

    reason: StallReason
    message: str


class ProgressReport(msgspec.Struct, frozen=True):
    reported_ms: int = 0
    stall: Stall | None = None


def encode_report(report: ProgressReport) -> str:
    # confluent-kafka reads commit metadata up to a NUL byte, which librdkafka does not append.
    return msgspec.json.encode(report).decode() + "\0"


def decode_report(metadata: str) -> ProgressReport:
    """Return an empty report for a commit without one, such as a reset by an operator's tool."""
    try:
        return msgspec.json.decode(metadata.removesuffix("\0"), type=ProgressReport)
    except msgspec.DecodeError:
        return ProgressReport()
