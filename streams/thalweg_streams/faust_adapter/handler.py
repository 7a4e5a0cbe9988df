"""The interface between BatchConsumer and the code that processes its records."""

from collections.abc import Mapping, Sequence
from typing import Protocol

# (topic, partition). The named tuples of Faust and aiokafka compare equal to it.
type TopicPartition = tuple[str, int]


class LogRecord(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes]]: ...


class BatchHandler(Protocol):
    """Calls never overlap, except that `raise_if_failed` and `flush` can be called at any time."""

    async def get_start_offsets(
        self, partitions: set[TopicPartition], *, rebalanced: bool
    ) -> dict[TopicPartition, int]:
        """Return the offsets at which the next fetch starts. An omitted partition is not fetched.

        If `rebalanced` is true, another process may have advanced any of `partitions` since the last call.
        """

    async def process_batch(self, batch: Mapping[TopicPartition, Sequence[LogRecord]]) -> None:
        """Process the records of one fetch. An exception stops the consumer."""

    async def on_offset_out_of_range(self, offsets: dict[TopicPartition, int]) -> None:
        """Handle start offsets that are outside the range that Kafka has."""

    def get_poll_delay(self) -> float:
        """Return the seconds to wait before the next fetch. Not called during a backlog."""

    def raise_if_failed(self) -> None:
        """Raise the error of work that has continued in the background, which stops the consumer."""

    async def flush(self) -> None:
        """Wait until every record that `process_batch` has accepted is acknowledged."""
