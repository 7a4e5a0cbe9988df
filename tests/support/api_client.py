"""An HTTP client for the public API."""

import itertools
import json
import ssl
from contextlib import contextmanager

import httpx
from httpx_sse import connect_sse

JSON_HEADERS = {"Content-Type": "application/json"}
SINGLE_EVENT_PATH = "/api/v1/lineage"
BATCH_PATH = "/api/v1/lineage/batch"
EVENTS_PATH = "/v1/lineage/events"
DELIVERIES_PATH = "/api/v1/deliveries"
GRAPH_PATH = "/v1/lineage/graph"
STREAM_PATH = "/v1/lineage/events/stream"

# Loading the default trust store dominates the cost of creating a client, and tests use plain HTTP.
_EMPTY_TLS_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def get_error(response):
    """Assert that `response` has a valid error envelope, and return `(status_code, error_code)`."""
    detail = response.json()["detail"]
    extra_fields = {"delivery_id"} if detail["code"] == "lineage_idempotency_conflict" else set()
    assert set(detail) == {"code", "message", "request_id"} | extra_fields
    assert all(isinstance(value, str) and value for value in detail.values())
    return response.status_code, detail["code"]


def get_edges(graph, label=lambda node: ".".join(node[key] for key in ("name", "column") if key in node)):
    """Return the edges of `graph` as a set of `(label(source), label(target))`."""
    labels = {node["id"]: label(node) for node in graph["nodes"]}
    assert len(labels) == len(graph["nodes"])
    return {(labels[edge["source"]], labels[edge["target"]]) for edge in graph["edges"]}


class Client(httpx.Client):
    def __init__(self, url, token, workspace=None, user=None):
        super().__init__(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, verify=_EMPTY_TLS_CONTEXT
        )
        self.token, self.workspace, self.user = token, workspace, user

    @property
    def cli_flags(self):
        """The CLI arguments that select this client's server and token."""
        return "--url", str(self.base_url), "--token", self.token

    def count(self, path=EVENTS_PATH, **params):
        return self.read(path, _take=1, **params)["pagination"]["totalCount"]

    def send_body(self, body, path=SINGLE_EVENT_PATH, *, method="POST", key=None, headers=None, **params):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = JSON_HEADERS | ({} if key is None else {"Idempotency-Key": key}) | (headers or {})
        return self.request(method, path, content=content, headers=headers, params=params)

    def deliver(self, body, path=SINGLE_EVENT_PATH, **options):
        """Send `body`, wait until it is projected or rejected, and return the delivery status."""
        return self.wait_for_delivery(self.send_body(body, path, **options))

    def wait_for_delivery(self, receipt):
        assert receipt.status_code in (200, 202), receipt.text
        status = self.read(f"{DELIVERIES_PATH}/{receipt.json()['delivery_id']}", wait=30)
        assert status["state"] != "accepted"
        return status

    def read(self, path, **params):
        """GET `path`, assert status 200, and return the decoded JSON body."""
        response = self.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def iter_pages(self, path=EVENTS_PATH, **params):
        while True:
            page = self.read(path, **params)
            yield page
            if not page["pagination"]["hasMore"]:
                return
            params["_cursor"] = page["pagination"]["nextCursor"]

    def fetch_all_pages(self, path=EVENTS_PATH, **params):
        return [item for page in self.iter_pages(path, **params) for item in page["data"]]

    def get_graph(self, name, kind="dataset", namespace="db", **params):
        return self.read(GRAPH_PATH, kind=kind, namespace=namespace, name=name, **params)

    def get_detail(self, collection, name, namespace="db", **params):
        (node,) = self.read(f"/v1/{collection}", namespace=namespace, name=name, **params)["data"]
        return node

    @contextmanager
    def subscribe(self, headers=None, **params):
        with connect_sse(self, "GET", STREAM_PATH, params=params, headers=dict(headers or {})) as source:
            assert source.response.status_code == 200, source.response.read()
            yield Subscription(source)


class Subscription:
    def __init__(self, source):
        self.since = source.response.headers["Thalweg-Since"]
        self._frames = source.iter_sse()

    def __iter__(self):
        for frame in self._frames:
            event = frame.json()
            assert frame.id == event["sequence"]
            yield event

    def read_events(self, count):
        """Block until `count` events have arrived or the stream ends, and return them."""
        return list(itertools.islice(self, count))
