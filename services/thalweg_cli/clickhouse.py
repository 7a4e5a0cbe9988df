"""Running an operator's SQL from a synchronous command."""

from thalweg_cli.options import run_async
from thalweg_infra.settings import Settings
lazy from thalweg_infra.clickhouse.client import ClickHouse

_TIMEOUT_SECONDS = 3_600


def execute_statements(settings: Settings, statements: list[str], output_format: str | None) -> list[bytes]:
    """Run `statements` in order, and return the response body of each. Stops at the first error."""

    async def execute_all() -> list[bytes]:
        async with ClickHouse(settings, timeout=_TIMEOUT_SECONDS) as clickhouse:
            return [await clickhouse.run_operator_query(statement, output_format) for statement in statements]

    return run_async(execute_all())
