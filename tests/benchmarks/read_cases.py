"""The reads that the benchmark times, and the expected response of each."""

import base64
import json
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, urlencode

from tests.benchmarks.load_generator import Connection, build_request
from tests.benchmarks.report import compute_median_ms
from tests.support.api_client import DELIVERIES_PATH, EVENTS_PATH, GRAPH_PATH


class ReadCase(NamedTuple):
    path: str
    is_correct: Callable[[dict], object]


def build_read_cases(workload, job_count, last_sequence):
    """Return `{label: (Thalweg case, Marquez case or None)}` for a random node."""
    job_index, rng = workload.pick_middle_job(job_count), workload.rng
    job, table, run_id = (
        workload.get_job(job_index),
        workload.get_table(job_index),
        rng.choice(workload.run_ids),
    )
    job_query, table_query, node = (
        urlencode(job),
        urlencode(table),
        quote("{namespace}:{name}".format(**table)),
    )
    marquez_jobs = "/api/v1/namespaces/{namespace}/jobs".format(**job)
    marquez_tables = "/api/v1/namespaces/{namespace}/datasets".format(**table)
    cursor = base64.urlsafe_b64encode(b'{"id":"%d"}' % rng.randrange(last_sequence * 9 // 10)).decode()

    def expect_page(path, min_count=100, **fields):
        def is_correct(response):
            data = response["data"]
            return len(data) >= min_count and all(item.items() >= fields.items() for item in data)

        return ReadCase(path, is_correct)

    def expect_list(path, key, min_count=100):
        return ReadCase(path, lambda response: len(response[key]) >= min_count)

    def expect_graph(query, source_count, depth=5):
        sources = {source["name"] for source in workload.get_inputs(job_index)[:source_count]}
        return ReadCase(
            f"{GRAPH_PATH}?depth={depth}&{table_query}&{query}",
            lambda response: (
                sources <= {node["name"] for node in response["nodes"]} and not response["truncated"]
            ),
        )

    def expect_field(path, key, value):
        return ReadCase(path, lambda response: response[key] == value)

    marquez_columns = f"/api/v1/column-lineage?depth=5&withDownstream=true&nodeId=datasetField:{node}:id"
    return {
        "Graph of depth 5": (
            expect_graph("kind=dataset", 9),
            expect_list(f"/api/v1/lineage?depth=5&nodeId=dataset:{node}", "graph"),
        ),
        "Graph of depth 5 with `at`": (expect_graph("kind=dataset&at=2999-01-01", 9), None),
        "Graph of depth 5 with `from`": (expect_graph("kind=dataset&from=2020-01-01", 9), None),
        "Graph of depth 3": (expect_graph("kind=dataset", 9, 3), None),
        "Column graph of depth 5": (
            expect_graph("kind=column&column=id", 2),
            expect_list(marquez_columns, "graph", 3),
        ),
        "A run's graph": (expect_list(f"{GRAPH_PATH}?runId={run_id}", "nodes", 10), None),
        "First 100 events": (
            expect_page(EVENTS_PATH),
            expect_list("/api/v1/events/lineage?limit=100", "events"),
        ),
        "100 events at a random cursor": (
            expect_page(f"{EVENTS_PATH}?_cursor={cursor}"),
            expect_list(f"/api/v1/events/lineage?limit=100&offset={rng.randrange(2_400)}", "events"),
        ),
        "100 events of a type": (
            expect_page(f"{EVENTS_PATH}?type=lineage&_cursor={cursor}", type="lineage"),
            None,
        ),
        "A run's events": (expect_page(f"{EVENTS_PATH}?runId={run_id}", 2, runId=run_id), None),
        "100 jobs": (
            expect_page(f"/v1/jobs?namespace={job['namespace']}"),
            expect_list(f"{marquez_jobs}?limit=100", "jobs"),
        ),
        "100 datasets": (
            expect_page(f"/v1/datasets?namespace={table['namespace']}"),
            expect_list(f"{marquez_tables}?limit=100", "datasets"),
        ),
        "Namespaces": (
            expect_page("/v1/namespaces", 2),
            expect_list("/api/v1/namespaces?limit=100", "namespaces", 2),
        ),
        "100 runs": (expect_page("/v1/runs"), None),
        "Failed runs": (expect_page("/v1/runs?state=FAIL", 10, state="FAIL"), None),
        "Runs with `from`": (expect_page("/v1/runs?from=2020-01-01"), None),
        "A job's runs": (
            expect_page(f"/v1/runs?{job_query}", 2, job=job),
            expect_list(f"{marquez_jobs}/{job['name']}/runs", "runs", 1),
        ),
        "One job": (
            expect_page(f"/v1/jobs?{job_query}", 1, **job),
            expect_field(f"{marquez_jobs}/{job['name']}", "id", job),
        ),
        "One dataset": (
            expect_page(f"/v1/datasets?{table_query}", 1, **table),
            expect_field(f"{marquez_tables}/{table['name']}", "id", table),
        ),
        "One run": (
            expect_field(f"/v1/runs/{run_id}", "runId", run_id),
            expect_field(f"/api/v1/jobs/runs/{run_id}", "id", run_id),
        ),
        "Search": (
            expect_page(f"/v1/search?q=table_{job_index}", 1),
            expect_list(f"/api/v1/search?q=table_{job_index}", "results", 1),
        ),
        "Latest deliveries": (expect_page(DELIVERIES_PATH, 10, state="projected"), None),
        "Rejected deliveries": (expect_field(f"{DELIVERIES_PATH}?state=rejected", "data", []), None),
    }


def time_reads(port, token, workload, job_count, sample_count, *, last_sequence=10, is_marquez=False):
    """Return the median latency of each read, and the mean node count of the depth 5 graph."""
    connection, latencies_by_row, node_counts = Connection(port), {}, []
    for _ in range(sample_count):
        for label, cases in build_read_cases(workload, job_count, last_sequence).items():
            if read_case := cases[is_marquez]:
                seconds, status, body = connection.time_request(build_request("GET", read_case.path, token))
                response = json.loads(body)
                assert status == 200 and read_case.is_correct(response), (label, body[:300])
                latencies_by_row.setdefault(f"{label}, ms", []).append(seconds)
                if label == "Graph of depth 5":
                    node_counts.append(len(response["graph" if is_marquez else "nodes"]))
    return {name: compute_median_ms(latencies) for name, latencies in latencies_by_row.items()} | {
        "Nodes in the graph of depth 5": sum(node_counts) / sample_count
    }


def time_thalweg_reads(stack, api, workload, job_count):
    with api.subscribe() as subscription:
        last_sequence = int(subscription.since)
    time_reads(stack.port, api.token, workload, job_count, 3, last_sequence=last_sequence)
    return time_reads(stack.port, api.token, workload, job_count, 40, last_sequence=last_sequence)
