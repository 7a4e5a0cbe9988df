"""Lossless JSON encoding and decoding: non-integers are decoded as Decimal, never rounded to a float."""

from decimal import Decimal

import msgspec

_MAX_TRAILING_ZEROS = 40


def _encode_canonical_number(number: Decimal) -> msgspec.Raw:
    """Return one encoding for all equal numbers, such as 1, 1.0 and 10e-1."""
    sign, digit_tuple, exponent = number.as_tuple()
    digits = "".join(map(str, digit_tuple)).rstrip("0")
    if not digits:
        return msgspec.Raw("0")
    exponent = int(exponent) + len(digit_tuple) - len(digits)
    suffix = "0" * exponent if 0 <= exponent <= _MAX_TRAILING_ZEROS else f"e{exponent}"
    return msgspec.Raw("-" * sign + digits + suffix)


decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
encode_canonical = msgspec.json.Encoder(decimal_format=_encode_canonical_number, order="deterministic").encode
