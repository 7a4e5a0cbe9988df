"""The aggregate of a run's events."""

import msgspec

from thalweg_schemas.rows.graph import RUN_STATUSES, RunKind, RunStatus


class RunState(msgspec.Struct, array_like=True, gc=False):
    """The aggregate of a run's events. It is stored as a JSON array, so the field order must not change.

    Only the positions and `status_transitions` depend on the order in which the events arrived.
    """

    id: str
    kind: RunKind
    first_ns: int
    last_ns: int
    position: int = 0  # of the last event applied
    event_count: int = 0
    started_ns: int | None = None
    terminal_event: tuple[int, int] | None = None  # (time_ns, index in RUN_STATUSES)
    job: tuple[int, int] | None = None  # (time_ns, job_id)
    is_streaming: bool = False
    edge_sets: list[tuple[int, int]] = []  # (node_id, edge_set_id)
    node_ids: list[int] = []
    providers: list[str] = []
    facets: dict[str, tuple[int, int, int]] = {}  # name: (time_ns, digest, event position)
    parent: str = ""
    error: str = ""
    status_transitions: list[int] = []  # results of `encode_status_transition`

    @property
    def status(self) -> RunStatus:
        return RUN_STATUSES[self.terminal_event[1] if self.terminal_event else 0]

    @property
    def started_us(self) -> int | None:
        """The time of the earliest START event, or None if there is none."""
        return None if self.started_ns is None else self.started_ns // 1000

    @property
    def ended_us(self) -> int | None:
        """The time of the latest terminal event, or None if there is none."""
        return self.terminal_event[0] // 1000 if self.terminal_event else None

    @property
    def last_us(self) -> int:
        """The time of the latest event."""
        return self.last_ns // 1000

    @property
    def negated_start_us(self) -> int:
        """The sort key that lists new runs first. A run without a START event starts at its first event."""
        return -((self.first_ns if self.started_ns is None else self.started_ns) // 1000)

    @property
    def job_id(self) -> int:
        """The job of the latest event that has one, or 0 if no event has."""
        return self.job[1] if self.job else 0
