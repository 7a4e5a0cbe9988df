import msgspec
import pytest

from thalweg_infra.auth.signing_keys import get_key_id, load_signing_keys
from thalweg_infra.auth.tokens import sign_token
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import Workspace


class InMemoryControlPlane:
    """A ControlPlane without Kafka. `records` lists what was written."""

    def __init__(self, settings):
        self.state = ControlState()
        self.change_listeners = []
        self.records = []
        self.internal_topics = settings.internal_topics
        self._settings = settings

    async def write(self, record):
        self.records.append(record)
        self.state.apply(record)
        for listener in self.change_listeners:
            listener()

    async def bind_topic(self, binding):
        await self.write(binding)

    async def create_workspace(self, name, *, lenient=False):
        if name in self.state.workspaces:
            return False
        await self.write(Workspace(name, 0, lenient, "creation-id"))
        return True

    async def issue_token(self, token):
        key = load_signing_keys(self._settings)[0]
        await self.write(msgspec.structs.replace(token, key=get_key_id(key)))
        return sign_token(token, key)


@pytest.fixture
def settings(tmp_path):
    (secret_file := tmp_path / "keys").write_text("0123456789abcdef" * 4)
    return Settings(data_dir=tmp_path, secret_file=secret_file)


@pytest.fixture
def control(settings):
    """A control plane with the workspaces `sales` and `lab`."""
    control = InMemoryControlPlane(settings)
    for partition, name in enumerate(("sales", "lab")):
        control.state.apply(Workspace(name, partition, False, "creation-id"))
    return control
