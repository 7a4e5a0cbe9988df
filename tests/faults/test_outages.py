"""API responses while a dependency is suspended."""

from tests.support.api_client import DELIVERIES_PATH, EVENTS_PATH, get_error
from tests.support.factories import make_run_event
from tests.support.processes import suspend_process
from tests.support.waiting import wait_until


def assert_retryable_error(response):
    assert get_error(response) == (503, "service_unavailable")
    assert 0 < int(response.headers["Retry-After"]) <= 4


def test_clickhouse_outage_allows_ingest_and_fails_reads_with_503(stack, api):
    with suspend_process(stack.get_child("clickhouse")):
        receipt = api.send_body(make_run_event())
        assert receipt.status_code == 202
        assert_retryable_error(api.get(EVENTS_PATH))
    assert api.wait_for_delivery(receipt)["sequences"] == [
        event["sequence"] for event in api.fetch_all_pages()
    ]


def test_kafka_outage_returns_503_and_retry_is_idempotent(stack, api):
    event = make_run_event()
    with suspend_process(stack.get_child("kafka")):
        assert_retryable_error(api.send_body(event))
    api.wait_for_delivery(wait_until(lambda: (receipt := api.send_body(event)).is_success and receipt))
    assert len(api.fetch_all_pages()) == len(api.fetch_all_pages(DELIVERIES_PATH)) == 1


def test_projector_outage_leaves_deliveries_accepted(stack, api):
    projected_id = api.deliver(make_run_event())["delivery_id"]
    with suspend_process(stack.get_child("projector")):
        pending_ids = [
            api.send_body(make_run_event(), provider_key=f"p{index % 2}").json()["delivery_id"]
            for index in range(3)
        ]

        def list_delivery_ids(**filters):
            return [
                delivery["delivery_id"]
                for delivery in api.fetch_all_pages(DELIVERIES_PATH, _take=2, **filters)
            ]

        assert api.read(f"{DELIVERIES_PATH}/{pending_ids[0]}", wait=0.2)["state"] == "accepted"
        assert list_delivery_ids() == [*reversed(pending_ids), projected_id]
        assert list_delivery_ids(state="accepted", provider_key="p0") == [pending_ids[2], pending_ids[0]]
        assert api.read(DELIVERIES_PATH)["pagination"]["totalCount"] == 4
        assert get_error(api.post(f"{DELIVERIES_PATH}/{pending_ids[0]}/resubmit")) == (
            409,
            "delivery_not_projected",
        )
        assert len(api.fetch_all_pages()) == 1
    wait_until(lambda: len(api.fetch_all_pages()) == 4)
