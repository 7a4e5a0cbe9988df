"""Reading the whole control topic synchronously, for a backup or a restore."""

from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.offset_reader import read_records
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import CONTROL_FORMAT_VERSION, decode_record
from thalweg_schemas.records.format_versions import FORMAT_HEADER, require_supported_version


def read_control_records(kafka_admin: KafkaAdmin, settings: Settings) -> list[bytes]:
    """Block. Return the values of the control records, except those without Thalweg's format header."""
    topic = settings.control_topic
    end_offset = kafka_admin.fetch_end_offsets(topic)[0]
    records = [
        record for record in read_records(settings, topic, 0, end_offset) if FORMAT_HEADER in record.headers
    ]
    for record in records:
        require_supported_version("control format", record.headers[FORMAT_HEADER], CONTROL_FORMAT_VERSION)
    return [record.value for record in records]


def build_control_state(values: list[bytes]) -> ControlState:
    state = ControlState()
    for value in values:
        state.apply(decode_record(value))
    return state
