"""Thalweg on a cluster that has ACLs, client certificates, OAuth, a topic policy and a message size cap."""

import asyncio
import base64
import dataclasses
import gzip
import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.support.api_client import BATCH_PATH, DELIVERIES_PATH, get_error
from tests.support.certificates import issue_certificate
from tests.support.factories import make_facet, make_run_event, to_original_event
from tests.support.kafka import produce_records
from tests.support.managed_broker import KEY_PASSWORD, run_managed_broker
from tests.support.oauth import CLIENT_SECRET
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from thalweg_cli.options import run_async
from thalweg_infra.control_plane.client import open_control_plane
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.oauth import TokenSource
from thalweg_infra.kafka.offset_reader import read_records
from thalweg_infra.kafka.producer import FireAndForgetProducer, OrderedProducer
from thalweg_infra.kafka.topics import fetch_size_limits, prepare_topics
from thalweg_infra.settings import Settings
from thalweg_schemas.limits import MIB, MIN_RECORD_BYTES, SizeLimits
from thalweg_schemas.records.control import Binding
from thalweg_schemas.records.delivery import parse_envelope
from thalweg_streams.faust_adapter.consumer import BatchConsumer

pytestmark = pytest.mark.skipif(not shutil.which("javac"), reason="the broker's plugins need javac")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with run_managed_broker(tmp_path_factory.mktemp("managed")) as managed_broker:
        yield managed_broker


def read_documented_acls(prefix):
    """Return the ACLs of docs/kafka.md, for `prefix` and the bound topic `<prefix>-source`."""
    page = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text()
    rows = re.findall(
        r"^\| (Topic|Group|Cluster) \| (Prefixed|Literal) \| (.+?) \| (.+?) \|", page, re.MULTILINE
    )
    names = {"`thalweg.`": f"{prefix}.", "Each bound topic": f"{prefix}-source"}
    return [
        (resource_type, pattern, names[name], operation)
        for resource_type, pattern, name, operations in rows
        for operation in operations.split(", ")
    ]


def create_incompressible_event(size):
    event = make_run_event(run_facets={"noise": make_facet(text="")})
    length = size - len(json.dumps(event))
    event["run"]["facets"]["noise"]["text"] = base64.b64encode(os.urandom(length)).decode()[:length]
    return event


def check_pipeline(stack, api, broker, topic):
    """Pass an event through each client: both producers, the followers, both consumers and the reader."""
    posted, produced = make_run_event(), make_run_event()
    with api.subscribe() as subscription:
        receipt = wait_until(lambda: (response := api.send_body(posted)).status_code != 503 and response)
        status = api.wait_for_delivery(receipt)
        produce_records(broker.superuser, topic, [json.dumps(produced)])
        assert [to_original_event(event) for event in subscription.read_events(2)] == [posted, produced]
    assert api.get(f"{DELIVERIES_PATH}/{status['delivery_id']}/raw").json() == posted
    wait_until(lambda: api.read("/api/v1/status")["topics"] == [{"topic": topic, "waiting_record_count": 0}])
    properties = dict(line.split("=", 1) for line in stack.run_cli("connection", "kafka").stdout.splitlines())
    assert topic in Producer(properties).list_topics(timeout=20).topics


def test_oauth_with_documented_acls_works_past_token_expiry(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(broker.token_endpoint, "lifetime_seconds", 6)
    broker.grant_acls("oauth", read_documented_acls("oauth"))
    with Stack(tmp_path, **broker.get_oauth_environ("oauth")) as stack:
        api = stack.create_workspace()
        stack.run_cli("topic", "bind", "oauth-source", "--workspace", api.workspace)
        check_pipeline(stack, api, broker, "oauth-source")

        # Once a newer token has expired, the broker has ended every session of the first check.
        source = TokenSource(stack.settings)
        expires_at = source.get_token().expires_at
        wait_until(lambda: source.get_token().expires_at > expires_at + 6)
        check_pipeline(stack, api, broker, "oauth-source")

        stack.run_cli("backup", str(tmp_path / "backup"))
        result = stack.run_cli("workspace", "list", check=False, THALWEG_KAFKA_OAUTH_CLIENT_SECRET="mistyped")
        assert result.returncode == 78
        assert "HTTP 401: check THALWEG_KAFKA_OAUTH_CLIENT_ID" in result.stderr
        assert "mistyped" not in result.stderr
        assert not re.search(f"{CLIENT_SECRET}|Traceback|ERROR", stack.up.output), stack.up.output


def test_client_certificate_with_capped_topics_lowers_body_limit(broker, tmp_path):
    broker.grant_acls("capped", read_documented_acls("capped"))
    limit, max_event_bytes = 2 * MIB - 128 * 1024, 2 * MIB - 64 * 1024
    with Stack(tmp_path, **broker.create_certificate_environ("capped")) as stack:
        assert f"limits a body to {limit:,} bytes" in stack.up.output
        api = stack.create_workspace()
        stack.run_cli("topic", "bind", "capped-source", "--workspace", api.workspace)
        check_pipeline(stack, api, broker, "capped-source")

        largest, oversize = (
            create_incompressible_event(limit),
            json.dumps(make_run_event()).encode() + b" " * limit,
        )
        with api.subscribe() as subscription:
            status = api.deliver(largest, connector_id="🧪" * 500, provider_key="🧬" * 500)
            assert status["state"] == "projected"
            assert to_original_event(*subscription.read_events(1)) == largest
        compressed = {"path": BATCH_PATH, "headers": {"Content-Encoding": "gzip"}}
        for response in api.send_body(oversize), api.send_body(gzip.compress(oversize), **compressed):
            assert get_error(response) == (413, "openlineage_body_too_large")
            assert f"{limit:,} bytes" in response.text and "because Kafka" in response.text

        # The start of `oversize` is a valid event. The medium events exceed the cap if they share a batch.
        medium_events = [json.dumps(create_incompressible_event(MIB // 2)) for _ in range(6)]
        produce_records(
            broker.superuser, "capped-source", [oversize, *medium_events], **{"message.max.bytes": 4 * MIB}
        )
        wait_until(lambda: api.count() == 9)
        (rejected,) = api.fetch_all_pages(DELIVERIES_PATH, state="rejected")
        path = f"{DELIVERIES_PATH}/{rejected['delivery_id']}"
        for status in api.read(path), api.wait_for_delivery(api.post(f"{path}/resubmit")):
            assert f"over {limit:,} bytes" in status["errors"][0]["message"]

        # The body is within its limit, but a served event contains `producer` twice.
        status = api.deliver(make_run_event(producer=f"https://example.com/{os.urandom(600_000).hex()}"))
        assert status["state"] == "rejected"
        assert "as it is served" in status["errors"][0]["message"]

        kafka_admin, settings = KafkaAdmin(broker.superuser), stack.settings
        wait_until(lambda: kafka_admin.fetch_end_offsets(settings.events_topic) == {0: 9})
        end_offset = kafka_admin.fetch_end_offsets(settings.deliveries_topic)[0]
        records = read_records(settings, settings.deliveries_topic, 0, end_offset)
        assert {parse_envelope(record.headers).rules.max_event_bytes for record in records} == {
            max_event_bytes
        }
        assert KEY_PASSWORD not in stack.up.output


@pytest.mark.parametrize(
    ("variable", "value", "fragment"),
    [
        ("SCOPE", "another-audience", "rejected the OAuth token"),
        ("EXTENSIONS", "logicalCluster=lkc-2", "rejected the OAuth token"),
        ("CA_FILE", "", "THALWEG_KAFKA_OAUTH_CA_FILE"),
        ("CLIENT_ID", "", "requires THALWEG_KAFKA_OAUTH_CLIENT_ID"),
    ],
)
def test_wrong_oauth_setting_raises_configuration_error(broker, variable, value, fragment):
    settings = Settings.load(broker.get_oauth_environ("nobody") | {f"THALWEG_KAFKA_OAUTH_{variable}": value})
    with pytest.raises(ConfigurationError, match=fragment):
        KafkaAdmin(settings).fetch_metadata()


def test_token_endpoint_outage_reuses_token_until_expiry(broker, monkeypatch):
    monkeypatch.setattr(broker.token_endpoint, "lifetime_seconds", 2)
    source = TokenSource(Settings.load(broker.get_oauth_environ("nobody")))
    token = source.get_token()
    monkeypatch.setattr(broker.token_endpoint, "is_available", False)

    with pytest.raises(UnavailableError, match="HTTP 503"):
        wait_until(lambda: source.get_token() != token)
    assert time.time() >= token.expires_at


def test_fetch_commits_reuses_one_oauth_token(broker):
    broker.grant_acls("commits", read_documented_acls("commits"))
    settings = Settings.load(broker.get_oauth_environ("commits"))
    prepare_topics(kafka_admin := KafkaAdmin(settings), settings)
    kafka_admin.fetch_commits(settings.projector_group, settings.deliveries_topic)
    issued_count = broker.token_endpoint.issued_count

    assert kafka_admin.fetch_commits(settings.projector_group, settings.deliveries_topic) == {0: (0, "")}
    assert broker.token_endpoint.issued_count == issued_count


def test_wrong_client_certificate_raises_configuration_error(broker, tmp_path):
    settings = Settings.load(broker.create_certificate_environ("nobody"))
    untrusted = issue_certificate("nobody", issue_certificate("cluster-ca", is_ca=True))
    (untrusted_file := tmp_path / "untrusted.pem").write_bytes(untrusted.export_key() + untrusted.pem)
    for overrides, fragment in (
        ({"kafka_cert_file": None, "kafka_key_file": None}, "requires a client certificate"),
        ({"kafka_cert_file": untrusted_file, "kafka_key_file": None}, "requires a client certificate"),
        ({"kafka_key_password": "mistyped"}, "ssl.key.location"),
        ({"kafka_key_password": None}, "ssl.key.location"),
        ({"kafka_tls": False}, "requires THALWEG_KAFKA_TLS"),
    ):
        with pytest.raises(ConfigurationError, match=fragment):
            KafkaAdmin(settings.replace(**overrides)).fetch_metadata()


@pytest.mark.parametrize("index", range(7))
def test_each_documented_acl_is_named_when_missing(broker, index):
    acls = read_documented_acls(prefix := f"acl{index}")
    assert len(acls) == 7
    resource_type, _, name, operation = acls.pop(index)
    broker.grant_acls(prefix, acls)
    settings = Settings.load(broker.create_certificate_environ(prefix))

    async def use_cluster():
        async with open_control_plane(settings) as control:
            await control.create_workspace("default")
            await control.bind_topic(Binding(f"{prefix}-source", "default", None, "provider"))
        KafkaAdmin(settings).fetch_end_offsets(f"{prefix}-source")

    with pytest.raises(ConfigurationError) as raised:
        run_async(use_cluster())
    assert f"needs the ACL {operation} on {resource_type.lower()} {name}" in str(raised.value)


class _IdleHandler:
    async def get_start_offsets(self, partitions, *, rebalanced):
        return dict.fromkeys(partitions, 0)

    def get_poll_delay(self):
        return 0

    def raise_if_failed(self):
        pass

    async def flush(self):
        pass


@pytest.mark.parametrize(
    ("group", "fragment"), [("other", "Read on group other"), ("agent", "Read on topic")]
)
def test_consumer_without_acl_raises_configuration_error(broker, tmp_path, group, fragment):
    KafkaAdmin(broker.superuser).create_topic("agent", 1, 1, {})
    broker.grant_acls(
        "agent", [("Topic", "Literal", "agent", "Describe"), ("Group", "Literal", "agent", "Read")]
    )
    settings = Settings.load(broker.create_certificate_environ("agent"), data_dir=str(tmp_path))

    async def run_consumer():
        await asyncio.wait_for(BatchConsumer(settings, group, ["agent"], None).run(_IdleHandler()), 30)

    with pytest.raises(ConfigurationError, match=fragment):
        asyncio.run(run_consumer())


def test_producers_report_missing_write_acl(broker, caplog):
    KafkaAdmin(broker.superuser).create_topic("readonly", 1, 1, {})
    broker.grant_acls("writer", [("Topic", "Literal", "readonly", "Read")])
    settings, records = Settings.load(broker.create_certificate_environ("writer")), [(0, "key", b"value", [])]
    fire_and_forget_producer, ordered_producer = (
        FireAndForgetProducer(settings, "readonly", 10),
        OrderedProducer(settings, "readonly"),
    )
    fire_and_forget_producer.send(records)
    ordered_producer.send(records)

    with pytest.raises(ConfigurationError, match="Write on topic readonly"):
        ordered_producer.flush()
    wait_until(
        lambda: fire_and_forget_producer.discard_failures() or "Write on topic readonly" in caplog.text
    )


def test_ordered_producer_at_minimum_cap_stops_at_oversize_record(broker):
    kafka_admin = KafkaAdmin(broker.superuser)
    kafka_admin.create_topic("small", 1, 1, {"max.message.bytes": str(MIN_RECORD_BYTES)})
    producer = OrderedProducer(broker.superuser, "small")
    sizes = [*[9_000] * 300, 934_000, 950_000, 1, MIN_RECORD_BYTES, 1]
    producer.send((0, "key", os.urandom(size), []) for size in sizes)
    producer.send([(0, "key", b"later", [])])

    with pytest.raises(ConfigurationError, match=r"exceeds max\.message\.bytes of the Kafka topic small"):
        producer.flush()
    assert kafka_admin.fetch_end_offsets("small") == {0: len(sizes) - 2}


def test_existing_topic_lowers_size_limits_to_minimum(broker):
    kafka_admin = KafkaAdmin(broker.superuser)
    for prefix, size in ("lower", MIN_RECORD_BYTES), ("lowest", MIN_RECORD_BYTES - 1):
        kafka_admin.create_topic(f"{prefix}.events", 1, 1, {"max.message.bytes": str(size)})
    prepare_topics(
        kafka_admin, settings := broker.superuser.replace(kafka_prefix="lower", kafka_partitions=1)
    )

    assert fetch_size_limits(kafka_admin, settings) == SizeLimits(868_928, 934_464)
    with pytest.raises(ConfigurationError, match="is 999999 and must be at least 1000000"):
        prepare_topics(kafka_admin, settings.replace(kafka_prefix="lowest"))


def test_unsatisfiable_topic_policy_raises_configuration_error(broker):
    settings = broker.superuser.replace(kafka_prefix="capped-wide", kafka_partitions=9)
    with pytest.raises(
        ConfigurationError, match=r"capped-wide\.deliveries: The partition count is not allowed"
    ):
        prepare_topics(KafkaAdmin(settings), settings)


def test_omitted_topic_configs_are_not_checked(broker):
    class OmittingKafkaAdmin(KafkaAdmin):
        """Apache Kafka cannot be configured to omit a config, so this removes them from its response."""

        def describe_topic(self, name):
            description = super().describe_topic(name)
            omitted_keys = ("min.insync.replicas", "unclean.leader.election.enable", "max.message.bytes")
            config = {key: value for key, value in description.config.items() if key not in omitted_keys}
            return dataclasses.replace(description, config=config)

    settings = broker.superuser.replace(kafka_prefix="omitted", kafka_partitions=1)
    kafka_admin = OmittingKafkaAdmin(settings)

    assert prepare_topics(kafka_admin, settings) == kafka_admin.describe_topic(settings.deliveries_topic).id
    assert fetch_size_limits(kafka_admin, settings) == SizeLimits(868_928, 934_464)
