"""The version header of Kafka records. Each stored format has its own constant, beside its definition."""

FORMAT_HEADER = "format"


class UnknownFormatError(Exception):
    """The data has a later release's format. The reader must stop, because skipping would lose the data."""


def require_supported_version(format_name: str, version: bytes | None, max_version: int) -> None:
    """Raise UnknownFormatError unless `version` is a decimal number from 1 to `max_version`."""
    if not (version and version.isdigit() and 1 <= int(version[:9]) <= max_version):
        raise UnknownFormatError(
            f"Found {format_name} version {(version or b'')[:20].decode(errors='replace')!r}, and this "
            f"release supports versions 1 to {max_version}: upgrade Thalweg."
        )
