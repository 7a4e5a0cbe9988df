"""Projection of the `deliveries` topic into ClickHouse and the `events` topic."""
