"""A consumed record, independent of the client library."""

from typing import NamedTuple, cast

from confluent_kafka import Message


class Record(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    headers: dict[str, bytes]


def to_record(message: Message) -> Record:
    return Record(
        cast(int, message.partition()),
        cast(int, message.offset()),
        message.key(),
        message.value() or b"",
        cast(dict[str, bytes], dict(message.headers() or ())),
    )
