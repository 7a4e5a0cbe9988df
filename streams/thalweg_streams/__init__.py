"""Stream processing: from the `deliveries` topic to ClickHouse and the `events` topic."""
