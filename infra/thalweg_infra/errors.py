"""Infrastructure errors, classified by what resolves them: the operator, a restart or a retry."""


class ConfigurationError(Exception):
    """The configuration or the environment is wrong, and only the operator can correct it.

    The message is one sentence, addressed to the operator.
    """


class RestartError(Exception):
    """The in-memory state of this process is stale. A restart recovers without operator action."""


class UnavailableError(Exception):
    """A dependency is down or overloaded, and a later retry may succeed.

    The message is safe to show to API clients. After a write, it does not imply that nothing was written.
    """
