"""Credentials within strings, under the rules of version 2. In each template, § stands for the secret."""

import json
import random

import pytest

from tests.support.parsing import IDENTITY_KEY, get_masker
from thalweg_schemas import lossless_json
from thalweg_streams.transform.issues import ValidationReport
from thalweg_streams.transform.masking.assignments import Context

SQL_TEMPLATES = [
    "CREATE TABLE t (a INT) WITH ('connector' = 'jdbc', 'password' = '§', 'username' = 'app')",
    "CREATE TABLE t WITH ('properties.ssl.key.password'='§', 'token' = '§')",
    'CREATE TABLE t USING jdbc OPTIONS (user "app", password "§")',
    "CREATE TABLE t USING jdbc OPTIONS ('password' '§')",
    "CREATE LOGIN app WITH PASSWORD = N'§'",
    "ALTER ROLE app WITH ENCRYPTED PASSWORD    '§' VALID UNTIL 'infinity'",
    "ALTER ROLE app PASSWORD\n  E'§'",
    "ALTER ROLE app PASSWORD $$§$$",
    "CREATE USER app IDENTIFIED WITH caching_sha2_password BY '§'",
    "CREATE USER app IDENTIFIED BY § DEFAULT TABLESPACE users",
    "ALTER USER app IDENTIFIED BY \"§\" REPLACE '§'",
    "SET PASSWORD FOR 'app'@'%' = '§'",
    "SET PASSWORD = PASSWORD('§')",
    "SET fs.s3a.secret.key=§",
    "SET fs.s3a.secret.key = §; SELECT 1",
    "SELECT 1; SET s3_secret_access_key='§';",
    "SELECT * FROM dblink('host=db password=§', 'SELECT 1') AS t(a int)",
    "SELECT * FROM dblink('host=db password=''§'' user=app', 'SELECT 1')",
    "SELECT * FROM OPENROWSET('SQLNCLI', 'Server=db;Uid=app;Pwd=§;', 'SELECT 1')",
    "SELECT * FROM mysql('db:3306', 'shop', 'orders', 'app', '§')",
    "SELECT pgp_sym_encrypt(lower(email), '§') FROM users",
    "COPY t FROM 's3://b/k' CREDENTIALS 'aws_access_key_id=id;aws_secret_access_key=§;token=§'",
    "COPY t FROM 's3://b/k' SECRET_ACCESS_KEY '§' SESSION_TOKEN '§' CSV",
    "COPY INTO t FROM 's3://b' CREDENTIALS = (AWS_KEY_ID='id' AWS_SECRET_KEY='§' AWS_TOKEN='§')",
    "COPY INTO @s FROM (SELECT a FROM t) CREDENTIALS=(AZURE_SAS_TOKEN='§') ENCRYPTION=(MASTER_KEY='§')",
    "CREATE SECRET s (TYPE s3, KEY_ID 'id', SECRET '§', REGION 'eu-west-1')",
    "create secret (type huggingface, token '§')",
    "CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'app', SECRET = '§'",
    "CREATE SECRET s TYPE = GENERIC_STRING SECRET_STRING = '§'",
    "UPDATE users SET password = '§' WHERE token = 'ETH'",
    "SELECT * FROM s3('https://b/k', 'id', '§', 'CSV')",
    "ALTER USER app WITH PASSWORD /* rotated */ '§'",
    "PRAGMA key = '§'",
    "CONNECT app/§@db",
    ".LOGON host/app,§;",
    "-- don't log this\nCREATE USER app PASSWORD '§'",
]
URI_TEMPLATES = [
    "jdbc:teradata://h/USER=u,PASSWORD=§",
    "jdbc:teradata://h/PASSWORD=§,USER=u",
    "jdbc:db2://h:50000/db:user=u;password=§;",
    "jdbc:mysql://(host=h,password=§)/db",
    "jdbc:databricks://h:443;AuthMech=3;UID=token;PWD=§",
    "postgresql://me@srv:§@host/db",
    "mongodb+srv://app:§@cluster/db?authSource=admin",
    "app:§@tcp(db:3306)/shop",
    "https://§@host/simple",
    "https://§:x-oauth-basic@github.com/a/b.git",
    "https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=§&X-Amz-Security-Token=§",
    "https://storage.googleapis.com/b/k?X-Goog-Signature=§",
    "https://storage.googleapis.com/b/k?Expires=1&Signature=§",
    "https://a.blob.core.windows.net/c?sp=r&sig=§&sr=b",
    "https://hooks.slack.com/services/§",
    "https://api.example.com/v1?api_key=§&page_token=abc123",
    "mssql+pyodbc:///?odbc_connect=UID%3Dapp%3BPWD%3D§%3BServer%3Ddb",
    "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=§;EndpointSuffix=core.windows.net",
    "Endpoint=sb://a/;SharedAccessKeyName=root;SharedAccessKey=§",
    "Password=§;Server=db",
    "host=db password='§' dbname=x",
]
COMMAND_TEMPLATES = [
    "tool --password § --verbose",
    "tool --api-key '§' --token=§",
    "mysql -h db -u app -p§ shop",
    "/usr/bin/mysqldump -uroot -p'§' shop",
    "Command '['mysql', '-u', 'app', '-p§']' returned non-zero exit status 1",
    "Command ['tool', '--password', '§'] failed",
    "curl -sS -u me:§ https://host",
    'curl --user "me:§" https://host',
    "curl -H 'X-Api-Key: §' -H \"Authorization: Basic §\" https://host",
    "curl -H 'Cookie: §' https://host",
    "curl -d 'user=me&password=§' https://host",
    "sshpass -p § ssh -p22 app@host",
    "docker login -u app -p § registry",
    "echo § | docker login -u app --password-stdin",
    "docker run -p 80:80 -e MYSQL_ROOT_PASSWORD=§ mysql",
    "docker exec db sh -c 'mysql -p§'",
    "sqlplus -s app/§@db @load.sql",
    "expdp userid=app/§ tables=t",
    "redis-cli -h cache -a § ping",
    "sqlcmd -S db -U app -P § -Q 'SELECT 1'",
    "beeline -u jdbc:hive2://h -n app \\\n  -p §",
    "openssl rsa -passin pass:§",
    "keytool -list -storepass §",
    "spark-submit --conf spark.hadoop.fs.s3a.secret.key=§ --conf a=b job.py",
    "export AIRFLOW__CORE__FERNET_KEY=§",
    'export GITHUB_PAT="§" && make',
    "PGPASSWORD=§ psql -h db",
    "aws configure set aws_secret_access_key §",
    "ENV DB_PASSWORD §",
    "mysql \\\n-p§",
    "htpasswd -b users app § && vault login §",
    "machine host login app password §",
]
CODE_TEMPLATES = [
    'password = "§"',
    "token = '§'",
    'import os\npassword: str = """§"""',
    "connect(host='db', password='§')",
    'requests.get(url, auth=("me", "§"))',
    'DriverManager.getConnection(url, "app", "§")',
    'os.getenv("DB_PASSWORD", "§")',
    "const apiKey = `§`;",
    "Config(user=app, password=§)",
    "os.environ['DB_PASSWORD'] = '§'",
    'val password: String = "§"',
    'Map("password" -> "§")',
    'df.write.option("user", "app").option("password", "§")',
    'props.setProperty("password", "§"); source.setPassword("§");',
    "[db]\npassword = §\nuser = app",
    "db:\n  password: §\n  user: app",
    "db:\n  password: |\n    §\n  user: app",
    "secrets:\n  warehouse: §\nuser: app",
    "env:\n- name: DB_PASSWORD\n  value: §",
    "<password>§</password>",
    "<property><name>fs.s3a.secret.key</name>\n<value>§</value></property>",
    '<property name="password" value="§"/>',
    '<entry key="db.password">§</entry>',
    '{"secrets": {"warehouse": "§", "type": "vault"}, "user": "app"}',
    '{"db_password": {"value": "§"}}',
    '[{"name": "API_TOKEN", "value": "§"}]',
    json.dumps(json.dumps({"password": "SECRET", "user": "app"})).replace("SECRET", "§"),
    json.dumps(json.dumps(json.dumps({"password": "SECRET"}))).replace("SECRET", "§"),
    'ScramLoginModule required username=\\"app\\" password=\\"§\\";',
    "basic.auth.user.info=§",
    "GET / HTTP/1.1\r\nX-Api-Key: §\r\nHost: a",
    "can't connect with user=app and password=§",
    "login failed (password: §)",
    "request truncated: password='§",
    "-----BEGIN RSA PRIVATE KEY-----\n§\n-----END RSA PRIVATE KEY-----\n",
    "key: -----BEGIN OPENSSH PRIVATE KEY-----\\n§\\n-----END OPENSSH PRIVATE KEY-----",
    "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n§",
]
TEMPLATES = [*SQL_TEMPLATES, *URI_TEMPLATES, *COMMAND_TEMPLATES, *CODE_TEMPLATES]

ORDINARY_SQL = [
    "SELECT * FROM trades WHERE token = 'ETH' AND qc_pass = 'Y'",
    "SELECT * FROM trades WHERE t.token='wrapped-ether' OR \"token\" = 'dai' OR base_token = 'usdc'",
    "SELECT * FROM t WHERE token = '0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48'",
    "UPDATE wells SET qc_pass = 'maybe', token = 'solana', pass = 'second' WHERE id = 1",
    "SELECT 1 FROM t WHERE x LIKE '%password ' || y || '%'",
    "SELECT 'password=' || p, 'token: ' || t FROM t WHERE u LIKE '%password=%'",
    "UPDATE a SET password=b.password, secret = hash FROM b WHERE a.token=b.token",
    "SELECT password \"pw\", secret, token = 'abc' FROM t WHERE kind IN ('password', 'token')",
    "SELECT CASE WHEN token = 'bitcoin' THEN 'secret' ELSE 'public' END FROM t",
    "SELECT * FROM users WHERE password = ? OR password = :password OR password = %s OR password = ''",
    "SELECT * FROM t WHERE password_changed_at = '2026-01-01' AND secret_santa = 'Bob'",
    "CREATE TABLE users (password VARCHAR(64) COMMENT 'The password', token TEXT DEFAULT 'none')",
    "COPY t FROM 's3://b/k' CREDENTIALS 'aws_iam_role=arn:aws:iam::1:role/load'",
    "CREATE USER app PASSWORD '{{ params.password }}'",
    "INSERT OVERWRITE TABLE t PARTITION (token='bitcoin') SELECT 1",
    "ALTER TABLE t ADD PARTITION (token='bitcoin') LOCATION 's3://b/token=bitcoin/'",
    "MERGE INTO a USING b ON a.token = b.token WHEN MATCHED THEN UPDATE SET token = 'dai'",
    "SELECT * FROM s3('https://b/k', 'CSV', 'a Int32') WHERE account_key = 'acme' AND top_secret = 'high'",
    'CREATE TABLE "users" ("password" "text")',
    "INSERT INTO settings VALUES ('password', 'x1'), ('a.b.token', 'z')",
    "SELECT payload:token::string, payload->>'password' FROM t",
]
ORDINARY_TEXT = [
    *ORDINARY_SQL,
    "mkdir -p /data/out && ssh -p22 git@host && psql -p5432 -U app",
    "mysql -h db -P3306 -p shop",
    "docker run --name mysql -p3306:3306 -u 1000:1000 image",
    "curl -u app https://host:8443/a",
    "sqlplus /nolog @scripts/load.sql",
    "tool --password-file /run/db --no-password --token-type bearer --password --verbose",
    "git@github.com:org/repo.git ssh://git@host:22/repo https://jane.doe@example.com/x",
    "abfss://container1@account.dfs.core.windows.net/a:b@c",
    "see http://a:8080, mail me@example.com",
    "s3://bucket/token=abc/password=x/part-0.parquet",
    "postgresql://app:${DB_PASSWORD}@db postgresql://{user}:{pw}@db postgresql://a:{{ b.c }}@db",
    "password=${PASSWORD} token=$TOKEN secret={{ var.value.secret }} pwd=%s api_key=$(cat key)",
    'password = os.environ["DB_PASSWORD"]\ntoken = get_token()\nsecret = config.secret',
    "connect(user=user, password=password, token=self.token)",
    "import os\npassword = value\ndef login(password: str, token: Optional[str] = None): ...",
    'print("password: " + password + "!")',
    'url = f"host=db;password={password}"',
    "https://api.example.com/v1?pageToken=abc123&next_token=def456&key=report.csv",
    "has_password=true password: null use_token=1 max_tokens=512",
    "Unexpected token 'foo' at line 3. Invalid token: expired. The secret 'db' was not found.",
    'FATAL: password authentication failed for user "app"',
    "Invalid password: must have 8 characters",
    "df.filter(\"token = 'weth'\")",
    "docker build --secret id=db,src=db.txt .",
    "Rows are identified by id",
    "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-a1B2c3",
    "-----BEGIN PUBLIC KEY-----\nMFkwEwYH\n-----END PUBLIC KEY-----",
    "GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/loader.json PWD=/data PARTITION_KEY=day",
    "task-0123456789abcdef0123456789abcdef01234567 ASIAPACIFICREGIONALS",
]


def mask_member(key, value):
    """Return the masked `value` of the member `key`, and the number of warnings."""
    report = ValidationReport(0)
    document, _ = get_masker(2).mask_document({key: value}, lossless_json.encode({key: value}), report)
    return document[key], report.warning_count


@pytest.mark.parametrize("secret", ["hunter2", "Fake-s3cret_Value", "mAdEuP0123456789abcdefXYZ"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_credential_in_text_is_masked_once_and_the_rest_is_kept(template, secret):
    expected = template.replace("§", "***")
    for key in ("message", "query") if template in SQL_TEMPLATES else ("message",):
        assert mask_member(key, template.replace("§", secret)) == (expected, 1)
        assert mask_member(key, expected) == (expected, 0)


@pytest.mark.parametrize("template", URI_TEMPLATES)
def test_credential_in_dataset_name_is_masked_once(template):
    masked, warning_count = mask_member("name", template.replace("§", "hunter2"))
    assert "hunter2" not in masked and warning_count == 1
    assert mask_member("name", masked) == (masked, 0)


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("CREATE USER app PASSWORD '§'", "it''s made up"),
        ('{"password": "§"}', 'made \\"up\\"'),
        ('{"password": §}', "123456"),
        ("Server=db;Pwd={§};Uid=app", "made;up}}1"),
        ("Server=db;Password=§;Uid=app", "made up"),
        ("host=db password=§ user=app", "m@de;up&f(a)ke,1"),
        ("db:\n  password: §\n", "made up words"),
        ("db:\n  password: §\n", "letmein"),
        ("mysql -p'§' shop", "made up"),
        ("Using password § to connect", "Made-Up-42"),
        ("tool --password §", "pässwörd"),
        ("İ password=§", "letmein"),
        ("Set-Cookie: §", "session=abc123; csrf=def456"),
        ("password=§", "a1" * 2_000),
    ],
)
def test_credential_with_delimiters_is_masked_entirely(template, secret):
    assert mask_member("message", template.replace("§", secret))[0] == template.replace("§", "***")


@pytest.mark.parametrize(
    ("prefix", "body"),
    [
        *(
            (prefix, "Fake0" * 8)
            for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-1", "sk_live_", "AIza")
        ),
        *((prefix, "Fake0" * 8) for prefix in ("ya29.", "hvs.", "npm_", "hf_", "sk-proj-")),
        ("dapi", "0f" * 16),
        ("AKIA", "FAKE" * 4),
        ("eyJ", "fakeheader.eyJfakepayload.fakesignature"),
    ],
)
def test_token_of_known_format_is_masked_without_a_name(prefix, body):
    assert mask_member("message", f"rejected {prefix}{body}, retrying") == ("rejected ***, retrying", 1)


@pytest.mark.parametrize("text", ORDINARY_TEXT)
def test_text_without_credential_is_unchanged(text):
    for key in ("message", "query") if text in ORDINARY_SQL else ("message", "name"):
        assert mask_member(key, text) == (text, 0)


def test_spliced_text_gives_same_result_without_prefilter_and_when_masked_again():
    rng, text_masker = random.Random(1), get_masker(2).text_masker
    samples = [text.replace("§", "hunter2") for text in (*TEMPLATES, *ORDINARY_TEXT)]
    for _ in range(5_000):
        first, second = rng.sample(samples, 2)
        text = first[: rng.randrange(len(first) + 1)] + second[rng.randrange(len(second)) :]
        for key, context in (("message", Context.TEXT), ("query", Context.SQL), ("name", Context.IDENTITY)):
            masked, _ = mask_member(key, text)
            assert masked == text_masker.mask_text(text, context, IDENTITY_KEY), (key, text)
            assert mask_member(key, masked) == (masked, 0), (key, text)
