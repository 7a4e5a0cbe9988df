"""Which values can be a credential."""

import re

from thalweg_streams.transform.masking.names import Certainty, SecretName
from thalweg_streams.transform.masking.spans import MASK_PATTERN

SAMPLE_LENGTH = 512  # a longer value is classified by this prefix

_TEMPLATE = r"""
    \$\{[^{}]*+\} | \$?\{\{.*\}\} | \{%.*%\} | \#\{[^{}]*+\} | \$\(.*\) | `.*`
  | \$(?:[A-Z_][A-Z0-9_]*+|[a-z_]++|[0-9]|env:\w++) | %(?:\(\w++\))?[sdrv] | %[A-Z_]++%
  | %++ | \? | !(?:vault|ENV|Ref|Sub|secret)\b.*
  | \{(?:[0-9]?|[A-Za-z_.]++(?:\[[^\]]*+\])?)\} | <[A-Za-z_ -]++> | \[(?i:redacted|hidden|masked|filtered)\]
"""
_PLACEHOLDER = re.compile(
    rf"(?:(?:Bearer|Basic|Token)[ ])?(?:{_TEMPLATE}|{MASK_PATTERN.pattern}(?:\(redacted\))?|\s*+)",
    re.ASCII | re.VERBOSE,
)
_CONSTANT = re.compile(r"true|false|yes|no|y|n|on|off|none|null|nil|n/a|undefined|0|1|-", re.ASCII | re.I)
_REFERENCE = re.compile(
    r"""(?:~|\.\.?|/(?:etc|run|var|opt|home|usr|mnt|tmp|root|srv|app|dbfs|secrets?|keys|path|Users))/[\w./-]*+
      | [\w./-]+\.(?:json|pem|p8|p12|jks|keytab) | arn:aws[\w:/.@-]++ | projects/[\w-]++/secrets/[\w/-]++
      | (?:com|org|io)(?:\.[a-z0-9]++)++\.[A-Z]\w++""",
    re.ASCII | re.VERBOSE,
)
# Ticker symbols, check results, blockchain addresses, object keys and small numbers.
_DOMAIN_VALUE = re.compile(
    r"""[a-z]{0,2}[A-Z]{2,5} | 0x[0-9a-fA-F]{40} | [\w=/.-]+/[\w=-]++\.[a-z.]{2,16}
      | [0-9]{1,3}(?:\.[0-9]++)?%?
      | (?i:pass|passed|fail|failed|ok|pending|approved|denied|granted|expired|invalid|valid|missing|required
           |unknown|default|include|omit|same-origin)""",
    re.ASCII | re.VERBOSE,
)
_DIGIT_OR_SYMBOL = re.compile(r"[0-9!@#$%^&*+=~]")
_RANDOM = re.compile(r"(?!0x[0-9a-fA-F]{40}\Z)(?=.*[0-9])(?=.*[A-Za-z])[\w+/=.~%:-]{16,}+", re.ASCII)
_LOWER_CASE_IDENTIFIER = re.compile(r"[a-z]++[0-9]?(?:[_.:/-](?:[a-z]++[0-9]?|[0-9]++))++")


def is_placeholder(value: str) -> bool:
    """Return whether `value` is empty, a mask or a template variable."""
    return len(value) <= SAMPLE_LENGTH and _PLACEHOLDER.fullmatch(value) is not None


def is_random(value: str) -> bool:
    """Return whether `value` looks generated."""
    sample = value[:SAMPLE_LENGTH]
    return _RANDOM.fullmatch(sample) is not None and not _LOWER_CASE_IDENTIFIER.fullmatch(sample)


def has_digit_or_symbol(value: str) -> bool:
    return _DIGIT_OR_SYMBOL.search(value, 0, SAMPLE_LENGTH) is not None


def is_credential(name: SecretName, value: str) -> bool:
    """Return whether `value` is a credential when it is assigned to `name`."""
    sample = value[:SAMPLE_LENGTH]
    if is_placeholder(value) or _CONSTANT.fullmatch(sample) or _REFERENCE.fullmatch(sample):
        return False
    match name.certainty:
        case Certainty.CERTAIN:
            return True
        case Certainty.LIKELY:
            return not _DOMAIN_VALUE.fullmatch(sample)
        case Certainty.POSSIBLE:
            first_word = sample.partition(" ")[0]
            return len(sample) >= 6 and has_digit_or_symbol(first_word) and not first_word.isdigit()
        case Certainty.UNLIKELY:
            return is_random(sample)
