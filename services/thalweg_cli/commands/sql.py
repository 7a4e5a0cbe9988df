"""`thalweg sql`."""

import csv
import re
import sys
from typing import Any

import click

from thalweg_cli.clickhouse import execute_statements
from thalweg_cli.options import create_option, data_dir_option, load_settings
from thalweg_cli.output import FORMULA_PREFIX_PATTERN, print_table
from thalweg_schemas import lossless_json


@click.command("sql")
@click.argument("query")
@create_option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    show_default=True,
)
@data_dir_option
def run_query(query: str, output_format: str, data_dir: str | None) -> None:
    """Run a read-only query on the views. If QUERY is -, read it from standard input."""
    if query == "-":
        query = click.get_text_stream("stdin", "utf-8-sig").read()
    (response,) = execute_statements(
        load_settings(data_dir=data_dir), [query.strip().removesuffix(";")], "JSONCompactEachRowWithNames"
    )
    lines = response.decode(errors="replace").split("\n")
    column_names, *rows = [lossless_json.decode(line) for line in lines if line] or [[]]
    if output_format == "json":
        click.echo(lossless_json.encode([dict(zip(column_names, row, strict=True)) for row in rows]))
    elif output_format == "csv":
        csv.writer(sys.stdout).writerows(map(_format_csv_cell, row) for row in (column_names, *rows))
    else:
        print_table(column_names, ([_format_cell(cell) for cell in row] for row in rows))


def _format_cell(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else lossless_json.encode(cell).decode()


def _format_csv_cell(cell: Any) -> str | None:
    is_formula = isinstance(cell, str) and re.match(FORMULA_PREFIX_PATTERN, cell)
    return f"'{cell}" if is_formula else _format_cell(cell)
