"""On PYTHONPATH, this injects one bug per guarantee, active only in the workspace named after it."""

import sys


def wrap_attribute(owner, name):
    """Return a decorator that replaces `owner.name` with a wrapper whose first argument is the original."""

    def install_wrapper(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))

    return install_wrapper


if "serve" in sys.orig_argv:
    from thalweg_core.events.prefetch import EventPrefetcher
    from thalweg_infra.clickhouse.tables.events import StoredEventPage
    from thalweg_infra.deduplication.index import DeduplicationResult, DeduplicationStatus
    from thalweg_ingest.delivery_log_writer import DeliveryLogWriter
    from thalweg_read.sse import EventStream
    from thalweg_streams.projector import batch_builder
    from thalweg_streams.projector.committer import Committer

    @wrap_attribute(DeliveryLogWriter, "submit")
    async def skip_write_or_hide_duplicate(submit, writer, partition, envelope, body):
        if envelope.workspace == "G1" and envelope.digest[0] < 32:
            return DeduplicationResult(DeduplicationStatus.NEW, envelope)
        result = await submit(writer, partition, envelope, body)
        if envelope.workspace == "G2" and result.status is DeduplicationStatus.DUPLICATE:
            return result._replace(status=DeduplicationStatus.NEW)
        return result

    @wrap_attribute(batch_builder, "parse_openlineage_event")
    def disable_content_deduplication(parse_event, event, envelope, report, masker):
        parsed_event = parse_event(event, envelope, report, masker)
        return parsed_event._replace(content_key=b"") if envelope.workspace == "G3" else parsed_event

    @wrap_attribute(Committer, "publish_events")
    def publish_modified_events(publish_events, committer, rows):
        def modify_row(row):
            return row._replace(body=row.body.replace(b'"createdAt":"2', b'"createdAt":"1'))

        return publish_events(
            committer,
            [(watermark, modify_row(row) if watermark.workspace == "G4" else row) for watermark, row in rows],
        )

    @wrap_attribute(EventPrefetcher, "read_page")
    async def omit_event_from_small_pages(read_page, prefetcher, event_filter, after, until, take):
        page = await read_page(prefetcher, event_filter, after, until, take)
        if event_filter.workspace == "G5" and take < 1_000 and len(page.events) > 2:
            return StoredEventPage(page.events[1:], page.has_more)  # the event seems to appear late
        return page

    @wrap_attribute(EventStream, "_iter_chunks")
    async def duplicate_chunks(iter_chunks, stream, subscriber):
        async for chunk in iter_chunks(stream, subscriber):
            yield chunk * (2 if subscriber.event_filter.workspace == "G6" else 1)
