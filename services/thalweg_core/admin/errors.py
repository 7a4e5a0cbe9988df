"""Domain errors of the administrative use cases. A caller can choose a hint by the class or its `code`."""

from thalweg_core.errors import ConflictError, NotFoundError


class WorkspaceNotFoundError(NotFoundError):
    code = "workspace_not_found"


class TokenNotFoundError(NotFoundError):
    code = "token_not_found"


class BindingNotFoundError(NotFoundError):
    code = "binding_not_found"


class SigningKeyInUseError(ConflictError):
    code = "signing_key_in_use"
