from thalweg_schemas import lossless_json


def test_round_trip_preserves_number_precision():
    text = b"[0.1234567890123456789012345,1E+400,123456789012345678901234567890,1.50]"
    assert lossless_json.encode(lossless_json.decode(text)) == text


def test_canonical_encodings_are_equal_only_for_equal_values():
    groups = [
        ["100", "1e2", "100.00", "1000e-1"],
        ["0", "-0.0", "0e9"],
        ["0.5", "5e-1"],
        ["-0.5"],
        ["5"],
        ['"5"'],
    ]
    groups += [['{"a":1,"b":"\\u00e9"}', '{"b":"é", "a":1.0}'], ["0.1"], ["0.10000000000000000001"]]
    encodings = [
        {lossless_json.encode_canonical(lossless_json.decode(text)) for text in group} for group in groups
    ]
    assert [len(group_encodings) for group_encodings in encodings] == [1] * len(groups)
    assert len(set.union(*encodings)) == len(groups)
