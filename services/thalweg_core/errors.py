"""Errors that use cases raise. The message is safe to show to the caller, and `code` is machine-readable."""

from typing import ClassVar, Self


class DomainError(Exception):
    """The arguments or the current state of an entity prevent the operation."""

    code: ClassVar[str]


class InvalidArgumentError(DomainError):
    """An argument is malformed or out of range."""

    code = "validation_error"


class NotFoundError(DomainError):
    """The entity that an argument identifies does not exist."""

    code = "not_found"


class ConflictError(DomainError):
    """The operation conflicts with the current state of an entity."""

    code = "conflict"


class InvalidCursorError(InvalidArgumentError):
    code = "invalid_cursor"


class RunNotFoundError(NotFoundError):
    code = "run_not_found"

    @classmethod
    def from_run_id(cls, run_id: str) -> Self:
        return cls(f"Run {run_id} does not exist in this workspace.")


class NodeNotFoundError(NotFoundError):
    code = "node_not_found"


class DeliveryNotFoundError(NotFoundError):
    code = "delivery_not_found"
