"""Which names of options, variables and object members denote a credential."""

import enum
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

MAX_NAME_LENGTH = 200


class Certainty(enum.IntEnum):
    """How far a name alone shows that its value is a credential. The value decides the rest."""

    UNLIKELY = 0  # OPENAI_KEY, client_key
    POSSIBLE = 1  # cookie, secret_sauce
    LIKELY = 2  # token, pass
    CERTAIN = 3  # password, access_token


class SecretName(NamedTuple):
    certainty: Certainty
    is_password: bool = False


PASSWORD = SecretName(Certainty.CERTAIN, is_password=True)
SECRET = SecretName(Certainty.CERTAIN)

# Each built-in secret name contains one of these, in lower case.
NAME_KEYWORDS = (
    *("pass", "pwd", "_pw", "pswd", "secret", "token", "cred", "auth", "key", "signature", "cookie"),
    *("_pat", "-pat", ".pat", "userinfo", "user.info", "user_info", "_sas", ".sas", "bearer", "jwt"),
)


def _to_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_PASSWORD_SUFFIXES = ("password", "passwords", "passwd", "passphrase", "passcode", "pwd", "pswd")
_PASSWORD_WORDS = _to_set("storepass keypass srcstorepass deststorepass sshpass dbpass requirepass")
# A name that ends in one of these describes a credential, or accompanies it, and is none.
_DESCRIPTORS = _to_set("""
    name names id ids arn file files filename path paths dir directory location url uri endpoint type types
    kind provider providers backend class enabled disabled required policy length size version ref reference
    count counts min max sum ttl timeout expiry expiration expires expired at date time timestamp age days
    seconds ms format encoding algorithm method mechanism mode status state source scope scopes field fields
    column columns col description comment label hint prompt strength set changed updated created rotated
    reset valid present protected nullable user username login email account host hostname port database
    schema region role project tenant issuer audience namespace env var prefix suffix pattern regex manager
    store engine header stdin command callback rotation limit index symbol decimals address owner""")
_FLAG_PREFIXES = _to_set("has is use uses needs require requires enable skip no num ask show hide with")
_VALUE_SUFFIXES = _to_set("""
    value values string str text plain plaintext data json base b hex hash enc encoded encrypted raw content
    contents pem prod production dev development staging stage test qa uat old new primary secondary""")
_KEY_QUALIFIERS = _to_set("""
    api access private priv secret signing encryption decryption fernet symmetric ssh ssl tls auth sas hmac
    jwt aes crypto functions webhook deploy""")
# In a warehouse, these also name foreign keys.
_AMBIGUOUS_KEY_QUALIFIERS = _to_set(
    "account storage master shared app application license licence subscription admin consumer"
)
_KEY_SUFFIXES = tuple(
    qualifier + "key" for qualifier in _to_set("api access account private secret signing encryption")
)
_DATA_KEY_QUALIFIERS = _to_set("""
    primary foreign partition sort unique join group row cache idempotency object s hash range surrogate
    business natural dedup record message routing public pub host kms gpg distribution cluster shard lookup
    file blob input output source target project task dag run job metric index""")
_TOKEN_QUALIFIERS = _to_set("""
    access refresh auth api bearer session security sas id oauth personal private bot jwt secret vault""")
_DATA_TOKEN_QUALIFIERS = _to_set("""
    base quote page next prev previous continuation pagination paging cursor sync resume delta idempotency
    request start end stop eos bos pad unk sep cls mask special max min first last per from to in out input
    output buy sell bought sold reward collateral underlying native payment fee pool lp gas asset
    cancellation change partition fencing sequence marker""")
_PASSWORD_QUALIFIERS = _to_set("""
    db database user admin root smtp mail ftp sftp ssh redis mysql pg postgres mongo rabbitmq proxy ldap sasl
    key keystore truststore store auth login become default""")
_DATA_PASS_QUALIFIERS = _to_set("""
    qc qa check checks test tests filter quality validation first second third single multi one two last
    forward backward low high band boarding season day all did overall n render compiler""")


def split_words(name: str) -> tuple[str, ...]:
    """Return the lower-case words of `name`, in any of the usual spellings."""
    return tuple(word.lower() for word in _WORD.findall(name))


def is_descriptor(name: str) -> bool:
    """Return whether a member called `name`, below a secret name, only describes the credential."""
    words = split_words(name[-MAX_NAME_LENGTH:])
    return name.startswith("_") or (bool(words) and words[-1] in _DESCRIPTORS)


def classify_name(name: str) -> SecretName | None:
    """Apply the built-in rules to `name`."""
    return _classify_name(name[-MAX_NAME_LENGTH:])


@functools.lru_cache(8192)
def _classify_name(name: str) -> SecretName | None:
    lowered = name.lower()
    if not any(keyword in lowered for keyword in NAME_KEYWORDS):
        return None
    words = [word for word in split_words(name) if not word.isdigit()]
    if not words or (len(words) > 1 and words[0] in _FLAG_PREFIXES and words[0] + words[1] != "requirepass"):
        return None
    if "".join(words).endswith(("authuserinfo", "secretid")):
        # Vault's AppRole `secret_id` is a credential. The `SecretId` of AWS is a name.
        return SECRET if words[-1] != "id" else SecretName(Certainty.UNLIKELY)
    if words[-1] in _DESCRIPTORS:
        return None
    while len(words) > 1 and words[-1] in _VALUE_SUFFIXES:
        words.pop()
    qualifier = words[-2] if len(words) > 1 else ""
    return _classify_last_word(words[-1], qualifier, name) or _classify_inner_words(words, name)


def _classify_last_word(word: str, qualifier: str, name: str) -> SecretName | None:
    if word.endswith(_PASSWORD_SUFFIXES) or word in _PASSWORD_WORDS:
        return PASSWORD
    if word in ("pass", "pw"):
        if qualifier in _DATA_PASS_QUALIFIERS:
            return None
        return PASSWORD if qualifier in _PASSWORD_QUALIFIERS else SecretName(Certainty.LIKELY, True)
    if word.endswith(("secret", "secrets", *_KEY_SUFFIXES)):
        return None if qualifier == "top" else SECRET
    if word.endswith("token"):
        qualifier = word.removesuffix("token") or qualifier
        if qualifier in _DATA_TOKEN_QUALIFIERS:
            return None
        return SECRET if qualifier in _TOKEN_QUALIFIERS else SecretName(Certainty.LIKELY)
    if word in ("key", "keys", "tokens") and qualifier in _KEY_QUALIFIERS:
        return SECRET
    if word == "key" and qualifier in _AMBIGUOUS_KEY_QUALIFIERS:
        return SecretName(Certainty.LIKELY)
    if word == "key" and qualifier and qualifier not in _DATA_KEY_QUALIFIERS:
        return (
            SecretName(Certainty.UNLIKELY) if name.isupper() or qualifier in ("client", "service") else None
        )
    if word.endswith(("credential", "credentials", "authorization")) or word in ("creds", "bearer"):
        return SecretName(Certainty.LIKELY)
    if word == "pat" and qualifier:
        return SecretName(Certainty.LIKELY)
    if word == "signature" and qualifier in ("amz", "goog", "access"):
        return SECRET
    if word in ("cookie", "cookies", "auth", "jwt") or (word == "sas" and qualifier):
        return SecretName(Certainty.POSSIBLE)
    return None


def _classify_inner_words(words: list[str], name: str) -> SecretName | None:
    """Classify a name that continues after its keyword, such as `fs.azure.account.key.<host>`."""
    pairs = list(map(str.__add__, words, words[1:], strict=False))
    if any(word.endswith(_KEY_SUFFIXES) for word in (*words, *pairs)) or "azuresas" in pairs:
        return SECRET
    if any(word.endswith(_PASSWORD_SUFFIXES[:4]) for word in words):
        return SecretName(Certainty.LIKELY, is_password=True)
    if any(word.endswith(("secret", "secrets")) for word in words[:-1]):
        return SecretName(Certainty.LIKELY if name.isupper() or "." in name else Certainty.POSSIBLE)
    return SecretName(Certainty.UNLIKELY) if "token" in words[1:] and name.isupper() else None


class NameClassifier:
    """The built-in names and those of a workspace, which match the last words of a name."""

    def __init__(self, workspace_names: Iterable[str]) -> None:
        self._suffixes = {words for name in workspace_names if (words := split_words(name))}
        self.workspace_keywords = sorted({max(words, key=len) for words in self._suffixes})
        self._suffixes |= {("".join(words),) for words in self._suffixes}
        self._suffix_lengths = {len(words) for words in self._suffixes}

    def classify(self, name: str) -> SecretName | None:
        secret_name = classify_name(name)
        if self._suffixes and secret_name != PASSWORD:
            words = split_words(name[-MAX_NAME_LENGTH:])
            if any(words[-length:] in self._suffixes for length in self._suffix_lengths):
                return SECRET
        return secret_name
