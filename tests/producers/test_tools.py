"""Real OpenLineage producers, configured as in docs/producers.md: scripts/test -m producers"""

import re
import shlex
import subprocess
from pathlib import Path

import pooch
import pytest

from tests.benchmarks.marquez import run_marquez
from tests.support.api_client import DELIVERIES_PATH, SINGLE_EVENT_PATH, get_edges
from tests.support.factories import make_column_lineage, make_dataset, make_job_run_event
from tests.support.processes import create_clean_environ
from thalweg_infra.settings import Settings

pytestmark = [pytest.mark.producers, pytest.mark.timeout(900)]

_SPARK_SHA256 = "5d84b0ae7e72909b5aae7ed87df878bf06b28d9ac3005765c3529d0a66dbae6f"


def read_documented_config(api, heading):
    """Return the first code block under `heading`, with the URL and token of `api` substituted."""
    page = (Path(__file__).parents[2] / "docs" / "producers.md").read_text()
    block = re.search(rf"## {heading}\n.*?```\w*\n(.*?)```", page, re.DOTALL)[1]
    return block.replace("https://thalweg.example.com", str(api.base_url).rstrip("/")).replace(
        "<token>", api.token
    )


def parse_exports(block):
    return dict(word.split("=", 1) for word in shlex.split(block) if word != "export")


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def get_short_name(node):
    """Return the last segment of the node's name, followed by its column if it has one."""
    return ".".join([re.split("[./]", node["name"])[-1], *([node["column"]] if "column" in node else [])])


def fetch_graph(api, name_suffix, **params):
    (dataset,) = [node for node in api.fetch_all_pages("/v1/datasets") if node["name"].endswith(name_suffix)]
    kind = "column" if "column" in params else "dataset"
    return api.get_graph(dataset["name"], kind, dataset["namespace"], depth=10, **params)


def fetch_dataset_edges(api, name_suffix):
    """Return the `(input, output)` dataset pairs that any job connects."""
    edges = get_edges(
        fetch_graph(api, name_suffix), lambda node: (node["kind"], get_short_name(node), node["id"])
    )
    return {
        (source[1], target[1])
        for source, job in edges
        for next_source, target in edges
        if job == next_source and job[0] == "job"
    }


def assert_all_events_projected(api):
    assert api.count(DELIVERIES_PATH, state="rejected") == 1  # The marker delivery of `install_tool`.
    assert {run["state"] for run in api.fetch_all_pages("/v1/runs")} == {"COMPLETE"}


def test_dbt_build_produces_column_lineage_and_quality_results(api, install_tool, tmp_path):
    write_files(
        tmp_path,
        {
            "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {+materialized: table}\n",
            "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}\n",
            "models/orders.sql": "select 1 as id, 7 as customer, 20 as amount",
            "models/customers.sql": "select 7 as id, 'NO' as country",
            "models/revenue.sql": "select c.country, sum(o.amount) as total from {{ ref('orders') }} o "
            "join {{ ref('customers') }} c on o.customer = c.id group by c.country",
            "models/tests.yml": "models: [{name: revenue, columns: [{name: country, tests: [unique]}]}]",
        },
    )
    # dbt 1.12 downloads its parser from GitHub as it installs, and 1.11 fails on newer Pythons.
    run_command = install_tool("openlineage-dbt", "dbt-duckdb", "dbt-core<1.12", python="3.13")
    run_command("dbt-ol", "build", **parse_exports(read_documented_config(api, "dbt")))

    assert_all_events_projected(api)
    assert fetch_dataset_edges(api, "revenue") == {("orders", "revenue"), ("customers", "revenue")}
    assert get_edges(fetch_graph(api, "revenue", column="total"), get_short_name) == {
        ("orders.amount", "revenue.total")
    }
    assert len(api.fetch_all_pages("/v1/datasets")) == 3
    revenue = fetch_graph(api, "revenue")["nodes"][0]
    results = api.get_detail("datasets", revenue["name"], revenue["namespace"])["qualityResults"]
    assert [(result["column"], result["success"]) for result in results] == [("country", True)]


def test_airflow_dag_produces_lineage_and_child_runs(api, install_tool, tmp_path):
    dag = """
from airflow.sdk import DAG, task
from airflow.providers.common.compat.assets import Asset

raw, clean, report = (Asset(f"file:///data/{name}") for name in ("raw", "clean", "report"))
with DAG("nightly"):
    tidy = task(lambda: None, task_id="tidy", inlets=[raw], outlets=[clean])
    summarise = task(lambda: None, task_id="summarise", inlets=[clean], outlets=[report])
    tidy() >> summarise()
"""
    write_files(tmp_path, {"dags/nightly.py": dag})
    run_command = install_tool(
        "apache-airflow", "apache-airflow-providers-openlineage", "apache-airflow-providers-common-io"
    )
    airflow_environ = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    script = "airflow db migrate && airflow dags test nightly"
    run_command(
        "sh", "-c", script, **airflow_environ, **parse_exports(read_documented_config(api, "Airflow"))
    )

    assert_all_events_projected(api)
    assert fetch_dataset_edges(api, "clean") == {("raw", "clean"), ("clean", "report")}
    (parent,) = [run for run in api.fetch_all_pages("/v1/runs") if run["parentRunId"] is None]
    children = api.read(f"/v1/runs/{parent['runId']}")["children"]
    assert {child["job"]["name"] for child in children} == {"nightly.tidy", "nightly.summarise"}


def test_spark_job_produces_column_lineage(api, install_tool, tmp_path):
    """Requires Java 25."""
    lines = [line.split(None, 1) for line in read_documented_config(api, "Spark").splitlines()]
    settings, config = Settings.load(create_clean_environ()), dict(lines)
    group, name, version = config.pop("spark.jars.packages").split(":")
    url = f"{settings.maven_mirror}/{group.replace('.', '/')}/{name}/{version}/{name}-{version}.jar"
    config["spark.jars"] = pooch.retrieve(url, _SPARK_SHA256, path=settings.cache_dir / "producers")
    config |= {"spark.master": "local[1]", "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    job = f"""
from pyspark.sql import SparkSession, functions
spark = SparkSession.builder.appName("shop").config(map={config!r}).getOrCreate()
orders = spark.read.csv("orders", "id INT, country STRING, amount INT")
orders.groupBy("country").agg(functions.sum("amount").alias("total")).write.parquet("revenue")
spark.read.parquet("revenue").select(functions.col("total").alias("figure")).write.json("report")
spark.stop()
"""
    write_files(tmp_path, {"job.py": job, "orders/1.csv": "1,NO,20\n"})
    install_tool("pyspark")("python", "job.py", SPARK_LOCAL_IP="127.0.0.1")

    assert_all_events_projected(api)
    assert fetch_dataset_edges(api, "revenue") == {("orders", "revenue"), ("revenue", "report")}
    graph = fetch_graph(api, "report", column="figure")
    graph["edges"] = [edge for edge in graph["edges"] if not edge["indirect"]]
    assert get_edges(graph, get_short_name) == {
        ("orders.amount", "revenue.total"),
        ("revenue.total", "report.figure"),
    }


def test_send_imports_each_marquez_dump_format(stack):
    """Requires Java 25 and PostgreSQL."""
    special_name = 'it\'s "odd" \\ \t'
    output_dataset = make_dataset("clean", columnLineage=make_column_lineage(total=["raw.amount"]))
    events = [
        make_job_run_event("tidy", ["raw"], [output_dataset]),
        make_job_run_event("publish", ["clean"], [special_name], minute=5),
    ]
    with run_marquez() as marquez:
        for event in events:
            marquez_api = stack.create_client("none", url=f"http://127.0.0.1:{marquez.port}")
            marquez_api.send_body(event, SINGLE_EVENT_PATH)
        connection_flags = marquez.database.cli_flags
        commands = [
            ["pg_dump"],
            ["pg_dump", "--table=lineage_events", "--column-inserts"],
            ["psql", "-c", r"\copy lineage_events to stdout csv header"],
            ["psql", "-c", r"\copy lineage_events to stdout"],
        ]
        dumps = [subprocess.check_output([*command, *connection_flags], text=True) for command in commands]
    for dump in dumps:
        api = stack.create_workspace()
        assert stack.run_cli("send", *api.cli_flags, stdin=dump).stdout.startswith(
            "2 accepted, 0 duplicate, 0 rejected"
        )
        assert get_edges(api.get_graph("raw")) == {
            ("raw", "tidy"),
            ("tidy", "clean"),
            ("clean", "publish"),
            ("publish", special_name),
        }
        assert get_edges(api.get_graph("raw", "column", column="amount")) == {("raw.amount", "clean.total")}
