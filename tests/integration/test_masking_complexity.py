"""Masking finishes in bounded time on worst-case input. Too slow for the unit suite, but needs no stack."""

import pytest

from tests.support.factories import make_facet, make_run_event
from tests.support.parsing import get_masker, parse_event
from thalweg_schemas import lossless_json
from thalweg_schemas.records.delivery import DeliveryRules
from thalweg_streams.transform.issues import ValidationReport

ADVERSARIAL_UNITS = [
    *(
        "token=",
        "token=true",
        "a/token=",
        "password='",
        'password=\\"',
        "password=$a$",
        "secret={",
        "secret=[",
    ),
    *("secret: [", "secret:\n ", "pass", "key ", "a://b:", "://a:b@", "@", "mysql ", "mysql -p ", "curl '"),
    *(
        "eyJ",
        "-eyJaaaaaaaaa",
        "-hvs.",
        "-sk-",
        "-----BEGIN PRIVATE KEY-----",
        "identified by ",
        "mysql(",
        "/*",
    ),
    *("echo -p ", "<password>", "<password><![CDATA[", "pwd%3D", "cookie: ", "?key=", "password ", " ", "\\"),
    *("token>", "s3(", "auth=(a,", ".logon ", "htpasswd -b ", "password = `", "password /*", ";connect "),
    *("'", "token=${", "password={{", "(", "a"),
]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("unit", ADVERSARIAL_UNITS)
def test_adversarial_text_is_masked_within_timeout(unit):
    text = "password=hunter2 @ " + unit * (500_000 // len(unit))
    document = {"query": text}
    masked, _ = get_masker(2).mask_document(document, lossless_json.encode(document), ValidationReport(0))
    assert "hunter2" not in masked["query"]


@pytest.mark.timeout(30)
@pytest.mark.parametrize("rules_version", [1, 2])
@pytest.mark.parametrize(
    "unit", ["a://b:", "secret={", "&secret='", "a=", "token ", "@", '"secret":', "a={", "://a:b"]
)
def test_backtracking_input_is_masked_within_timeout(unit, rules_version):
    facet = make_facet(message="secret @ " + unit * (1_000_000 // len(unit)))
    event = make_run_event(run_facets={"custom": facet})
    fields, _, _ = parse_event(event, rules=DeliveryRules(version=rules_version))
    assert fields["extras"]["run"]["facets"]["custom"]["message"]
