from thalweg_core.events.broadcaster import EventBroadcaster
from thalweg_infra.clickhouse.tables.events import EventFilter


def test_channel_drops_duplicates_and_marks_subscriber_lagging_after_gap():
    with EventBroadcaster().subscribe(EventFilter("w")) as (channel, subscriber):
        channel.initialize_sequence(10)
        subscriber.is_lagging = False
        channel.publish_events([(*pair, b"{}") for pair in [(10, 5), (20, 10), (10, 5), (20, 10), (30, 20)]])
        (batch,) = subscriber.drain_batches()
        assert not subscriber.is_lagging
        assert batch.get_frames_after(10) == b"id: 20\ndata: {}\n\nid: 30\ndata: {}\n\n"
        assert batch.get_frames_after(20) == b"id: 30\ndata: {}\n\n"
        assert batch.get_frames_after(30) == b""

        channel.publish_events([(40, 30, b"{}"), (60, 50, b"{}")])
        assert (subscriber.drain_batches(), subscriber.is_lagging) == ([], True)


def test_buffer_overflow_discards_frames_and_marks_subscriber_lagging():
    with EventBroadcaster().subscribe(EventFilter("w")) as (channel, subscriber):
        channel.initialize_sequence(0)
        subscriber.is_lagging = False
        for sequence in range(1, 20):
            channel.publish_events([(sequence, sequence - 1, b" " * 2**20)])
        assert (subscriber.drain_batches(), subscriber.is_lagging) == ([], True)


def test_filtered_subscriber_receives_only_matching_events():
    bodies = [b'{"type":"a","runId":"r"}', b'{"type":"b","runId":"r"}', b'{"type":"a"}']
    with EventBroadcaster().subscribe(EventFilter("w", "r", "a")) as (channel, subscriber):
        channel.initialize_sequence(0)
        subscriber.is_lagging = False
        channel.publish_events([(index + 1, index, body) for index, body in enumerate(bodies)])
        assert [batch.payload for batch in subscriber.drain_batches()] == [b"id: 1\ndata: %s\n\n" % bodies[0]]
