"""The data directory: its lock, its generated secrets, and the settings file of the running stack."""

import fcntl
import secrets
import time
from pathlib import Path
from typing import IO, Any

import msgspec

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.files import write_private_file
from thalweg_infra.settings import Settings

_LOCK_FILE = "up.lock"
_SETTINGS_FILE = "stack.json"
_LOCK_TIMEOUT_SECONDS = 1  # the children of a killed `thalweg up` hold the lock until they exit
_LOCK_POLL_SECONDS = 0.05


def lock_data_directory(data_dir: Path) -> IO[bytes]:
    """Create `data_dir` if necessary, lock it exclusively, and return the lock file.

    The lock is held until this process and all that inherited the file have closed it. Blocks for up to
    _LOCK_TIMEOUT_SECONDS, and then raises ConfigurationError.
    """
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data_dir / _LOCK_FILE).open("ab")
    except OSError as error:
        raise ConfigurationError(f"Cannot use {data_dir} as the data directory: {error.strerror}.") from None
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while not _try_lock(lock, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            lock.close()
            raise ConfigurationError(
                f"Thalweg is already running in {data_dir}: stop it, or choose another --data-dir."
            )
        time.sleep(_LOCK_POLL_SECONDS)
    (data_dir / _SETTINGS_FILE).unlink(missing_ok=True)
    return lock


def create_private_directory(data_dir: Path, name: str) -> Path:
    """Create and return an owner-only subdirectory, because `data_dir` may be readable by other users."""
    directory = data_dir / name
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory


def load_or_generate_secret(data_dir: Path, name: str) -> str:
    path = create_private_directory(data_dir, "secrets") / name
    if not path.exists():
        write_private_file(path, secrets.token_hex(32))
    return path.read_text("utf-8")


def is_local_clickhouse(settings: Settings) -> bool:
    path = settings.data_dir / "secrets" / "clickhouse"
    return path.exists() and path.read_text("utf-8") == settings.clickhouse_password


def publish_settings(settings: Settings) -> None:
    """Write the running stack's `settings` to the data directory, for `find_settings` in other processes."""
    write_private_file(
        settings.data_dir / _SETTINGS_FILE, msgspec.json.encode(settings.as_environ()).decode()
    )


def find_settings(environ: dict[str, str], **flags: Any) -> Settings:
    """Return a command's settings: `environ` and `flags` override those of a running `thalweg up`."""
    settings = Settings.load(environ, **flags)
    try:
        with (settings.data_dir / _LOCK_FILE).open("rb") as lock:
            if _try_lock(lock, fcntl.LOCK_SH):
                return settings
        stack_environ: dict[str, str] = msgspec.json.decode((settings.data_dir / _SETTINGS_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return settings
    except PermissionError:
        raise ConfigurationError(f"The stack in {settings.data_dir} belongs to another user.") from None
    # A command that is pointed at another server must not send it this stack's password.
    for configured_address, prefix in (
        (settings.kafka_servers, "THALWEG_KAFKA_"),
        (settings.clickhouse_url, "THALWEG_CLICKHOUSE_"),
    ):
        if configured_address:
            stack_environ = {
                name: value for name, value in stack_environ.items() if not name.startswith(prefix)
            }
    for name in ("THALWEG_PROJECTOR_INSTANCE", "THALWEG_WORKERS"):  # specific to the stack's processes
        stack_environ.pop(name, None)
    return Settings.load(stack_environ | {name: value for name, value in environ.items() if value}, **flags)


def _try_lock(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
