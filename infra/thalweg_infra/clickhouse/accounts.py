"""Accounts on a ClickHouse server that can read the views of one workspace, and nothing else."""

import re
from hashlib import sha256

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import WORKSPACE_NAME_PATTERN

VIEWS = (
    *("events", "deliveries", "runs", "jobs", "datasets"),
    *("dataset_columns", "edges", "column_edges", "quality_results"),
)


def build_account_statements(
    settings: Settings, user: str, workspace: str, password: str, timeout_seconds: int, max_memory_bytes: int
) -> list[str]:
    """Return the statements that create the account `user`, or raise ConfigurationError for an invalid name.

    The grant comes last, so an interrupted run never leaves access without the row policies.
    """
    # These statements cannot bind parameters, so the names are interpolated.
    for parameter, name in (("account", user), ("workspace", workspace)):
        if not re.fullmatch(WORKSPACE_NAME_PATTERN, name):
            raise ConfigurationError(
                f"The {parameter} name {name!r} must have 1 to 100 letters, digits, dots, dashes or "
                "underscores, and start with a letter or digit."
            )
    cluster = f"ON CLUSTER `{settings.clickhouse_cluster}`" if settings.clickhouse_cluster else ""
    password_hash, database = sha256(password.encode()).hexdigest(), f"`{settings.clickhouse_database}`"
    views = ", ".join(f"SELECT ON {database}.{view}" for view in VIEWS)
    # The account may change settings, and 0 means no limit, so each has both bounds.
    limits = ", ".join(
        f"{name} = {limit:d} MIN 1 MAX {limit:d}"
        for name, limit in (
            ("max_execution_time", timeout_seconds),
            ("max_memory_usage", max_memory_bytes),
            ("max_memory_usage_for_user", max_memory_bytes),
        )
    )
    statements = [
        f"CREATE USER `{user}` {cluster} IDENTIFIED WITH sha256_hash BY '{password_hash}' "
        f"DEFAULT DATABASE {database} SETTINGS readonly = 2, {limits}, "
        "cancel_http_readonly_queries_on_client_close = 1"
    ]
    for view in VIEWS:
        statements += [
            # Once a view has a policy, a user without a permissive policy may see none of its rows.
            f"CREATE ROW POLICY IF NOT EXISTS everyone {cluster} ON {database}.{view} USING 1 TO ALL",
            f"CREATE ROW POLICY OR REPLACE `only {user}` {cluster} ON {database}.{view} "
            f"USING workspace = '{workspace}' AS RESTRICTIVE TO `{user}`",
        ]
    return [*statements, f"GRANT {cluster} {views} TO `{user}`"]
