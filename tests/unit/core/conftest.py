import pytest

from tests.unit.core.builders import TopologyBuilder


@pytest.fixture
def builder():
    return TopologyBuilder()
