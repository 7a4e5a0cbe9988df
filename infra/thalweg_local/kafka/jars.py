"""Kafka's jars, fetched once from a Maven repository and checked against pinned digests."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path, PurePosixPath

import pooch
from tqdm import tqdm

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings

pooch.get_logger().setLevel(logging.ERROR)


def download_kafka_jars(settings: Settings) -> list[Path]:
    """Return the paths of the jars, after downloading those that are missing from the cache or corrupt."""
    lines = files(__package__).joinpath("kafka_jars.txt").read_text("utf-8").splitlines()
    digests = dict(line.split() for line in lines if not line.startswith("#"))
    directory = settings.cache_dir / "jars"
    jars = {path: directory / PurePosixPath(path).name for path in digests}
    missing_paths = [
        path for path, jar in jars.items() if not jar.exists() or pooch.file_hash(jar) != digests[path]
    ]

    def download_jar(path: str) -> None:
        url, name = f"{settings.maven_mirror.rstrip('/')}/{path}", jars[path].name
        try:
            pooch.retrieve(url, digests[path], name, directory)
        except (OSError, ValueError) as error:
            raise ConfigurationError(
                f"Could not download {name} ({_describe_download_error(error)}): "
                "check the network, or point THALWEG_MAVEN_MIRROR at a mirror of Maven Central."
            ) from None

    if missing_paths:
        directory.mkdir(parents=True, exist_ok=True)
        with (
            ThreadPoolExecutor(4) as pool,
            tqdm(
                total=len(missing_paths), desc="Downloading Kafka", unit="jar", leave=False, file=sys.stderr
            ) as progress_bar,
        ):
            for _ in pool.map(download_jar, missing_paths):
                progress_bar.update()
    return list(jars.values())


def _describe_download_error(error: Exception) -> str:
    """Return a short reason. The messages of pooch span several lines, and can hold a mirror's password."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP status {response.status_code}"
    if "SHA256" in str(error):
        return "SHA-256 checksum mismatch"
    return getattr(error, "strerror", None) or type(error).__name__
