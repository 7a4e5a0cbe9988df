import logging

import pytest
from aiokafka.errors import KafkaConnectionError

from thalweg_streams.faust_adapter.app import is_reportable_record


@pytest.mark.parametrize(
    ("error", "expected"), [(KafkaConnectionError("closed"), False), (ValueError(), True), (None, True)]
)
def test_only_abandoned_kafka_request_is_not_reported(error, expected):
    record = logging.makeLogRecord({"exc_info": error and (type(error), error, None)})
    assert is_reportable_record(record) is expected
