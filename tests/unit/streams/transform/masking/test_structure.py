"""Names, nested values, identities and workspace rules, under the rules of version 2."""

import json
import re
from importlib import resources

import pytest

from tests.support.factories import (
    FIXED_RUN_ID,
    make_column_lineage,
    make_dataset,
    make_facet,
    make_lab_event,
    make_run_event,
    to_original_event,
)
from tests.support.parsing import get_masker, parse_event
from thalweg_schemas import lossless_json
from thalweg_schemas.records.control import MaskingRules
from thalweg_streams.transform.issues import ValidationReport
from thalweg_streams.transform.masking import create_masker
from thalweg_streams.transform.masking.structure import STRUCTURAL_KEYS
from thalweg_streams.transform.masking.workspace_rules import MAX_MATCH_COUNT

SECRET = "hunter2"
TAGGED_MASK = r"\*\*\*[0-9a-f]{12}"


def mask_document(document, masker=None):
    """Return the masked document, after checking that masking it again changes nothing."""
    masker, encoded = masker or get_masker(2), json.dumps(document)
    results = []
    for _ in range(2):
        decoded, report = lossless_json.decode(encoded), ValidationReport(0)
        masked, is_masked = masker.mask_document(decoded, lossless_json.encode(decoded), report)
        assert is_masked == (masked != lossless_json.decode(encoded)) == bool(report.warnings)
        encoded = lossless_json.encode(masked)
        results.append(json.loads(encoded))
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize(
    "document",
    [
        *({name: SECRET} for name in ("AIRFLOW__CORE__FERNET_KEY", "AZURE_STORAGE_KEY", "GITHUB_PAT")),
        *({name: SECRET} for name in ("basic.auth.user.info", "Cookie", "sfPassword", "fs.azure.sas.c.a")),
        {"secrets": {"warehouse": SECRET, "type": "vault", "enabled": True}},
        {"secrets": [{"name": "warehouse", "value": SECRET}]},
        {"credentials": {"user": "app", "nested": {"pin": SECRET}}},
        {"db_password": {"value": SECRET}},
        {"Name": "DB_PASSWORD", "Value": SECRET},
        {"conf": [["spark.db.password", SECRET], ["spark.app.name", "load"]]},
        {"args": ["--user", "app", "--password", SECRET, "--port", 5432]},
        {"args": ["mysql", f"-p{SECRET}", "shop"]},
        {"args": ["curl", "-u", f"me:{SECRET}"]},
        {"args": ["sqlplus", f"app/{SECRET}"]},
        {"fields": {"password": {"value": SECRET}}},
        [[[[[[[{"password": SECRET}]]]]]]],
        f"password={SECRET}",
    ],
    ids=json.dumps,
)
def test_value_below_secret_name_is_masked(document):
    assert mask_document(document) == json.loads(json.dumps(document).replace(SECRET, "***"))


def test_number_below_secret_name_is_masked():
    assert mask_document({"password": 123456, "pass": 12345}) == {"password": "***", "pass": 12345}


@pytest.mark.parametrize(
    "document",
    [
        {"qc_pass": "false", "base_token": "USDC", "token": "ETH", "pass": "PASS", "nextPageToken": "a1b2c3"},
        {"has_password": True, "password": None, "secret": False, "password_required": "yes"},
        {"token": {"symbol": "USDC", "chain": "ethereum", "decimals": 18, "supply": 1000000}},
        {
            "password": "${DB_PASSWORD}",
            "api_key": "{{ var.value.key }}",
            "auth": "basic",
            "cookie": "oatmeal",
        },
        {"secretKeyRef": {"name": "db", "key": "password"}},
        {"columns": ["password", "email2"], "keys": [["users.password", "users.email"]]},
        {"args": ["mkdir", "-p", "out", "ssh", "-p22"]},
        {"inputs": {"entity_id": ["secret:A1", "token:H12", "password=1"]}},
        {"labware_context": {"secret": {"barcode": "PASS-0012", "slot": "A3"}}},
        None,
        12,
    ],
    ids=json.dumps,
)
def test_document_without_credential_is_unchanged(document):
    assert mask_document(document) == document


def test_standard_facets_about_column_named_password_are_unchanged():
    metrics = make_facet(
        columnMetrics={"password": {"nullCount": 2, "min": 1000, "quantiles": {"0.5": 4000}}}
    )
    lineage = make_column_lineage(password=["users.password"])
    lineage["fields"]["password"]["transformationDescription"] = "sha256"
    table = make_dataset("users", columnLineage=lineage) | {"inputFacets": {"dataQualityMetrics": metrics}}
    event = make_run_event(inputs=[table])
    fields, _, warnings = parse_event(event)
    assert (to_original_event(fields), warnings) == (event, [])


def test_lab_event_is_masked_by_version_2_only():
    event = make_lab_event(extras={"password": SECRET})
    fields, _, warnings = parse_event(event, kind="lab")
    assert (fields["extras"], warnings) == ({"password": "***"}, ["/extras/password"])
    assert parse_event(event, kind="lab", masker=get_masker(1))[0]["extras"] == {"password": SECRET}


def test_version_1_keeps_its_false_positives_and_negatives():
    event = make_run_event(run_facets={"custom": make_facet(base_token="USDC", command=f"mysql -p{SECRET}")})
    fields, _, _ = parse_event(event, masker=get_masker(1))
    assert fields["extras"]["run"]["facets"]["custom"] == make_facet(
        base_token="***", command=f"mysql -p{SECRET}"
    )


@pytest.mark.parametrize("key", ["namespace", "name", "field", "entity_id", "barcode"])
def test_identities_that_differ_in_a_token_stay_distinct(key):
    first, second, first_again = (mask_document({key: f"https://h/f?sig={n}{SECRET}"})[key] for n in "aba")
    assert re.fullmatch(rf"https://h/f\?sig={TAGGED_MASK}", first)
    assert first == first_again != second


def test_identities_that_differ_in_an_ambiguous_option_stay_distinct():
    first, second = (mask_document({"name": f"https://h/f?pass={value}"}) for value in ("morning", "evening"))
    assert first != second


def test_tag_depends_on_identity_key():
    document = {"name": f"https://h/f?sig={SECRET}"}
    assert mask_document(document) != mask_document(document, create_masker(2, MaskingRules("w"), b"other"))


@pytest.mark.parametrize("template", ["db://app:{}@host", "jdbc:x://host?password={}"])
def test_password_in_identity_has_no_tag(template):
    assert mask_document({"namespace": template.format(SECRET)}) == {"namespace": template.format("***")}


def test_keys_that_differ_in_a_password_stay_distinct_and_ordered():
    masked = mask_document({"db://a:one@h": 1, "other": 2, "db://a:two@h": 3, "db://a:***@h": 4})
    assert list(masked.values()) == [1, 2, 3, 4]
    assert not re.search("one|two", "".join(masked))


def test_workspace_name_matches_every_spelling_in_members_and_text():
    masker = get_masker(2, names=("door_pin",))
    document = {
        "labDoorPin": 4711,
        "DOOR-PIN": SECRET,
        "log": f"--door-pin {SECRET}",
        "pin": "A1",
        "door": "2",
    }
    expected = document | {"labDoorPin": "***", "DOOR-PIN": "***", "log": "--door-pin ***"}
    assert mask_document(document, masker) == expected


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"LIMS-\d+", "é LIMS-1 é LIMS-22", "é *** é ***"),
        (r"pin (\S+)", "pin 4711 set", "pin *** set"),
        (r"^\d{4}$", "4711", "***"),
        (r"\A\d{4}\z", "4711", "***"),
        (r'code "(\w+)"\n', 'code "abc"\n', 'code "***"\n'),
        (r"a\\b\x01", "a\\b\x01", "***"),
    ],
)
def test_workspace_pattern_masks_group_or_match(pattern, text, expected):
    assert mask_document({"log": text}, get_masker(2, patterns=(pattern,))) == {"log": expected}


def test_workspace_pattern_does_not_mask_its_own_tag():
    masked = mask_document({"name": "t_0123456789ab"}, get_masker(2, patterns=("[0-9a-f]{12}",)))
    assert re.fullmatch(f"t_{TAGGED_MASK}", masked["name"])


@pytest.mark.timeout(60)
def test_workspace_pattern_with_quadratic_matches_masks_rest_of_string():
    masked = mask_document({"log": "x " * 500_000}, get_masker(2, patterns=("x.*y|x",)))
    assert masked == {"log": "*** " * MAX_MATCH_COUNT + "***"}


def test_rules_that_match_everything_keep_events_valid():
    masker = get_masker(2, names=("id", "run", "time", "type", "count", "facets"), patterns=(r"[\w-]+",))
    parent = make_facet(run={"runId": FIXED_RUN_ID}, job=make_dataset("parent"))
    table = make_dataset("t", lifecycleStateChange=make_facet(lifecycleStateChange="DROP"))
    table["outputFacets"] = {"outputStatistics": make_facet(rowCount=12345)}
    event = make_run_event(outputs=[table], run_facets={"parent": parent})
    report = ValidationReport(0)
    assert masker.mask_openlineage_event(event, lossless_json.encode(event), report)
    _, errors, warnings = parse_event(event)
    assert (errors, warnings) == ([], ["/producer", "/schemaURL"])
    assert event["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 12345
    assert (
        parse_event(make_lab_event(), kind="lab", masker=masker)[0]["timestamp"]
        == make_lab_event()["timestamp"]
    )


def test_structural_keys_include_required_members_of_schema():
    schema = resources.files("thalweg_schemas").joinpath("json/openlineage.json").read_text("utf-8")
    required = {name for names in re.findall(r'"required": (\[.*?\])', schema) for name in json.loads(names)}
    assert "runId" in required and required <= STRUCTURAL_KEYS
