"""JSON as PostgreSQL prints it."""

import json


def format_as_jsonb(value):
    """Return `value` as the text of a jsonb, whose keys are sorted by length and then by bytes."""

    def sort_members(members):
        return dict(sorted(members, key=lambda member: (len(member[0].encode()), member[0].encode())))

    return json.dumps(json.loads(json.dumps(value), object_pairs_hook=sort_members), ensure_ascii=False)
