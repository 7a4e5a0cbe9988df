"""Checks a history against the guarantees G1 to G6."""

import itertools
from collections import Counter, defaultdict


def find_violations(history):
    """Yield `(guarantee, description)` for each violation in `history`."""
    final_fingerprints = dict(zip(history.final.sequences, history.final.fingerprints, strict=True))
    yield from _check_durability(history)
    yield from _check_deduplication(history.attempts)
    yield from _check_exactly_once(history)
    for name in ("pager", "subscriber", "consumer"):
        reader_history = getattr(history, name)
        for sequence, fingerprint in zip(reader_history.sequences, reader_history.fingerprints, strict=True):
            if final_fingerprints.get(sequence) != fingerprint:
                yield "G4", f"event {sequence} differs between the {name} and the final read"
    yield from _check_order("G5", "final read", history.final.sequences, final_fingerprints)
    yield from _check_order("G5", "pager", history.pager.sequences, final_fingerprints)
    yield from _check_order(
        "G5", "consumer", _remove_duplicates(history.consumer.sequences), final_fingerprints
    )
    yield from _check_order("G6", "subscriber", history.subscriber.sequences, final_fingerprints)


def _check_durability(history):
    final_tags = set(history.final.tags)
    for attempt in history.attempts:
        if attempt.delivery_id and not (
            attempt.digest in history.logged_digests and final_tags.issuperset(attempt.tags)
        ):
            yield (
                "G1",
                f"delivery {attempt.delivery_id} was acknowledged, but its body or an event is missing",
            )


def _check_deduplication(attempts):
    attempts_by_key = defaultdict(list)
    for attempt in attempts:
        attempts_by_key[attempt.deduplication_key].append(attempt)
    for key, key_attempts in attempts_by_key.items():
        accepted = [attempt for attempt in key_attempts if attempt.delivery_id]
        accepted_digests = {attempt.digest for attempt in accepted}
        original_count = sum(attempt.duplicate is False for attempt in accepted)
        unknown_digests = {attempt.digest for attempt in key_attempts if attempt.status is None}
        conflict_digests = {attempt.digest for attempt in key_attempts if attempt.status == 409}
        if (
            original_count > 1
            or len(accepted_digests) > 1
            or len({attempt.delivery_id for attempt in accepted}) > 1
        ):
            yield "G2", f"key {key} was accepted more than once"
        if accepted and not original_count and not accepted_digests & unknown_digests:
            yield "G2", f"key {key} was reported as a duplicate without an original"
        if accepted_digests & conflict_digests or (
            conflict_digests and not accepted_digests and not unknown_digests - conflict_digests
        ):
            yield "G2", f"key {key} was reported as a conflict without a different original"


def _check_exactly_once(history):
    for tag, count in Counter(history.final.tags).items():
        if count > 1:
            yield "G3", f"the event with tag {tag} appears {count} times"
    conflict_digests = {attempt.digest for attempt in history.attempts if attempt.status == 409}
    eligible_tags = {
        tag for attempt in history.attempts if attempt.digest not in conflict_digests for tag in attempt.tags
    }
    for tag in set(history.final.tags) - eligible_tags:
        yield "G3", f"the event with tag {tag} appears but was never accepted"
    for source, count in history.counts_by_source.items():
        if count != len(history.final.sequences):
            yield "G3", f"{source} counts {count} of {len(history.final.sequences)} events"
    for received_count, total_count in history.pager.count_mismatches:
        yield "G3", f"a last page reported totalCount {total_count} after {received_count} events"


def _check_order(guarantee, reader, sequences, final_fingerprints):
    for previous, current in itertools.pairwise(sequences):
        if current <= previous:
            yield guarantee, f"the {reader} received sequence {current} after {previous}"
    for sequence in final_fingerprints.keys() - set(sequences):
        yield guarantee, f"the {reader} never received sequence {sequence}"


def _remove_duplicates(sequences):
    """Keep the first occurrence of each sequence: the topic may repeat events, but new ones are in order."""
    return list(dict.fromkeys(sequences))
