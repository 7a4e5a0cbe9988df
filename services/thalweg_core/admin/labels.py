"""Validation of labels: user names, connector ids, provider keys and reasons."""

from thalweg_core.errors import InvalidArgumentError
from thalweg_schemas.limits import MAX_LABEL_CHARACTERS


def validate_labels(**labels: str | None) -> None:
    """Raise InvalidArgumentError, naming the keyword, for an invalid label. None is an omitted label."""
    for parameter, label in labels.items():
        if label is not None and not (1 <= len(label) <= MAX_LABEL_CHARACTERS and label.isprintable()):
            raise InvalidArgumentError(
                f"`{parameter}` must have 1 to {MAX_LABEL_CHARACTERS} printable characters."
            )
