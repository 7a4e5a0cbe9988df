"""Listening sockets, opened before the process that serves them starts."""

import socket

from thalweg_infra.errors import ConfigurationError

LOOPBACK = "127.0.0.1"


def open_listener(host: str, port: int, flag: str) -> socket.socket:
    """Return a listening socket. Raises ConfigurationError, which names `flag` as the option to change."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0].lower()
        raise ConfigurationError(
            f"Cannot listen on port {port} of {host} ({reason}): choose another {flag}."
        ) from None


def reserve_port(port: int | None, flag: str, *, preferred_port: int = 0) -> socket.socket:
    """Listen on loopback `port`. If it is None, use the preferred port if that is free, or else any port."""
    try:
        return open_listener(LOOPBACK, port or preferred_port, flag)
    except ConfigurationError:
        if port:
            raise
        return open_listener(LOOPBACK, 0, flag)


def get_port(listener: socket.socket) -> int:
    port: int = listener.getsockname()[1]
    return port
