"""The HMAC keys of Thalweg's tokens. The first key signs, and all keys verify."""

from hashlib import sha256

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.files import write_private_file
from thalweg_infra.settings import Settings

_MIN_KEY_LENGTH = 32


def load_signing_keys(settings: Settings) -> list[str]:
    """Return the keys in THALWEG_SECRET, or else in THALWEG_SECRET_FILE. Raises ConfigurationError."""
    if settings.secret is None and settings.secret_file is not None:
        source = str(settings.secret_file)
        try:
            keys = settings.secret_file.read_text("utf-8-sig").split()
        except (OSError, UnicodeError) as error:
            raise ConfigurationError(
                f"Cannot read the signing keys in {source}: {type(error).__name__}."
            ) from None
    else:
        source, keys = "THALWEG_SECRET", settings.require("secret").split()
    if not keys or min(map(len, keys)) < _MIN_KEY_LENGTH:
        raise ConfigurationError(
            f"Each key in {source} must have at least {_MIN_KEY_LENGTH} characters and no whitespace."
        )
    return keys


def store_signing_keys(settings: Settings, keys: list[str]) -> None:
    """Replace the content of THALWEG_SECRET_FILE. Raises ConfigurationError if that file is not in use."""
    if settings.secret is not None or settings.secret_file is None:
        raise ConfigurationError(
            "The keys are in THALWEG_SECRET: change them there, or use THALWEG_SECRET_FILE."
        )
    try:
        write_private_file(settings.secret_file, "".join(f"{key}\n" for key in keys))
    except OSError as error:
        raise ConfigurationError(f"Cannot write {settings.secret_file}: {error.strerror}.") from None


def get_key_id(key: str) -> str:
    return sha256(b"thalweg key id " + key.encode()).hexdigest()[:12]
