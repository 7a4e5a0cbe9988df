"""Running use cases against the control plane from a synchronous command."""

from collections.abc import Awaitable, Callable

from thalweg_cli.options import load_settings, run_async
from thalweg_infra.control_plane.state import ControlState
lazy from thalweg_infra.control_plane.client import ControlPlane, open_control_plane


def run_with_control_plane[T](data_dir: str | None, operation: Callable[[ControlPlane], Awaitable[T]]) -> T:
    """Connect to Kafka, read the control topic to its end, and return the result of `operation`."""

    async def run_operation() -> T:
        async with open_control_plane(load_settings(data_dir=data_dir)) as control:
            return await operation(control)

    return run_async(run_operation())


def read_control_state(data_dir: str | None) -> ControlState:
    async def get_state(control: ControlPlane) -> ControlState:
        return control.state

    return run_with_control_plane(data_dir, get_state)
