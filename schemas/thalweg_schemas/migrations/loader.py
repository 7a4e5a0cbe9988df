"""The numbered SQL migrations, rendered for one server or for a replicated cluster."""

import re
from importlib.resources import files
from string import Template
from typing import NamedTuple

# ClickHouse does not fsync by default, and a crash must not keep a watermark but lose the rows below it.
# A small part is packed into one file, which needs one fsync instead of a dozen.
# A merged part is fsynced too, so its source parts need not be kept for the default eight minutes.
_DURABILITY_SETTINGS = (
    "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, "
    "min_bytes_for_full_part_storage = 4194304, old_parts_lifetime = 10"
)
# By default a row is rewritten so often that merges cost more than inserts.
_INFREQUENT_MERGE_SETTINGS = (
    "merge_selector_base = 12, merge_selector_enable_heuristic_to_remove_small_parts_at_right = 0"
)


class Migration(NamedTuple):
    number: int
    name: str
    statements: list[str]


def load_migrations(database: str, cluster: str | None) -> list[Migration]:
    """Return all migrations in order.

    Every statement is idempotent, so an interrupted or concurrent run is safe.
    """
    variables = {
        "db": f"`{database}`",
        "on_cluster": f"ON CLUSTER `{cluster}`" if cluster else "",
        "replicated": "Replicated" if cluster else "",
        "durable": _DURABILITY_SETTINGS,
        "as_owner": "DEFINER = CURRENT_USER SQL SECURITY DEFINER",  # analysts have no grant on the tables
        "seldom_merged": _INFREQUENT_MERGE_SETTINGS,
    }
    migrations = []
    for file in sorted(files(__package__).joinpath("sql").iterdir(), key=lambda file: file.name):
        number, name = file.name.removesuffix(".sql").split("_", 1)
        sql = re.sub(r"\s*--.*", "", Template(file.read_text("utf-8")).substitute(variables))
        migrations.append(
            Migration(int(number), name, [part.strip() for part in sql.split(";") if part.strip()])
        )
    return migrations
