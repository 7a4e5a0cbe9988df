"""The read API: event pages, live streams, runs, the catalog and lineage graphs."""
