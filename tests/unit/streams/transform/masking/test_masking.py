"""Masking behavior that all rules versions share."""

import functools
import json

import pytest

from tests.support import parsing
from tests.support.factories import make_dataset, make_facet, make_run_event, to_original_event
from thalweg_schemas.records.delivery import DeliveryRules

SECRET = "hunter2"


@pytest.fixture(params=[1, 2], ids=["version1", "version2"])
def parse_event(request):
    return functools.partial(parsing.parse_event, rules=DeliveryRules(version=request.param))


@pytest.fixture
def mask_facet(parse_event):
    def mask_fields(**fields):
        masked, _, warnings = parse_event(make_run_event(run_facets={"custom": make_facet(**fields)}))
        return {name: masked["extras"]["run"]["facets"]["custom"][name] for name in fields}, warnings

    return mask_fields


@pytest.mark.parametrize(
    "name",
    [
        *(
            "password",
            "Password",
            "PGPASSWORD",
            "db.passwd",
            "pwd",
            "DB_PASS",
            "ssl.key.passphrase",
            "password2",
        ),
        *("secret", "clientSecret", "AWS_SECRET_ACCESS_KEY", "fs.s3a.secret.key", "DB_PASSWORD_PROD"),
        *("token", "access_token", "apiKey", "X-API-Key", "private_key", "credentials", "Authorization"),
        "fs.azure.account.key.store.blob.core.windows.net",
    ],
)
def test_string_under_secret_name_is_masked(mask_facet, name):
    fields = {name: SECRET, "deep": [{"er": {name: [SECRET]}}], "pair": {"name": name, "value": SECRET}}
    masked, warnings = mask_facet(**fields, line=f"{name}={SECRET}")
    assert masked == json.loads(json.dumps(fields | {"line": f"{name}={SECRET}"}).replace(SECRET, "***"))
    assert len(warnings) == 4


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://app:{}@db:5432/sales",
        "redis://:{}@cache",
        "could not connect to mysql://app:{}@db/x, nor to mysql://app:{}@db2/x",
        "jdbc:postgresql://db/x?user=app&password={}&ssl=true",
        "jdbc:sqlserver://db;user=app;Password={};encrypt=true",
        "Driver=x; Pwd = {{{}}}; Server=db",
        "host=db password={} dbname=x",
        "jdbc:oracle:thin:app/{}@db:1521:x",
        "https://store.blob.core.windows.net/x?sv=1&sig={}",
        'PlainLoginModule required username="app" password="{}";',
        "{{'host': 'db', 'password': '{}'}}",
        '{{"secret": "{}"}}',
        "--conf spark.driver.options=-Ddb.password={}",
        "CREATE USER app WITH PASSWORD '{}'",
        "CREATE USER app IDENTIFIED BY '{}'",
        "curl -H 'Authorization: Bearer {}'",
    ],
)
def test_password_in_text_is_masked_and_other_text_is_kept(mask_facet, text):
    masked, warnings = mask_facet(message=text.format(SECRET, SECRET))
    assert (masked["message"], warnings) == (text.format("***", "***"), ["/run/facets/custom/message"])


@pytest.mark.parametrize("password", ["p@ss@word", "a/b+c=", "a:b", "a#b?c", "12345x", "pa%20ss"])
def test_uri_password_with_delimiters_is_masked_entirely(mask_facet, password):
    assert mask_facet(uri=f"db://app:{password}@host/x")[0] == {"uri": "db://app:***@host/x"}


def test_property_value_is_masked_to_end_of_line(mask_facet):
    assert mask_facet(configs=["database.password=two words"])[0] == {"configs": ["database.password=***"]}


def test_secret_name_with_json_escape_is_masked(parse_event):
    event = json.loads(
        json.dumps(make_run_event(run_facets={"x": make_facet(NAME=SECRET)})).replace("NAME", "\\u0073ecret")
    )
    assert SECRET not in json.dumps(parse_event(event)[0])


def test_uri_password_in_key_is_masked(mask_facet):
    assert mask_facet(sizes={f"db://app:{SECRET}@host": 1})[0] == {"sizes": {"db://app:***@host": 1}}


def test_namespace_with_password_is_masked_with_warning(parse_event):
    fields, _, warnings = parse_event(
        make_run_event(inputs=[make_dataset("t", f"postgres://app:{SECRET}@db:5432")])
    )
    assert fields["inputs"]["datasets"] == [make_dataset("t", "postgres://app:***@db:5432")]
    assert warnings == ["/inputs/0/namespace"]


def test_event_with_keywords_but_no_credential_is_unchanged(parse_event):
    source = {"namespace": "db", "name": "users", "field": "password"}
    table = make_dataset(
        "bucket/token=abc/password=x",
        "abfss://container@account.dfs.core.windows.net",
        schema=make_facet(
            fields=[{"name": "password", "type": "VARCHAR", "description": "The secret of a user"}]
        ),
        columnLineage=make_facet(fields={"password": {"inputFields": [source]}}),
        tags=make_facet(tags=[{"key": "secret", "value": "true"}]),
        ownership=make_facet(owners=[{"name": "team@example.com"}]),
    )
    sql = make_facet(query="SELECT password FROM a JOIN b ON a.password=b.password AND a.token = b.token")
    ordinary_facet = make_facet(
        password_file="/run/db",
        secret_name="db",
        secretary="x",
        tokenizer="bert",
        passed="yes",
        primary_key="id",
        max_tokens="5",
        password="",
        PWD="/home/app",
        image="https://registry:5000/app@sha256:abc",
    )
    event = make_run_event(outputs=[table], job=make_dataset("j", sql=sql), run_facets={"x": ordinary_facet})
    fields, _, warnings = parse_event(event)
    assert (to_original_event(fields), warnings) == (event, [])
