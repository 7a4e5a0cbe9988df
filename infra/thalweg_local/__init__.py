"""The embedded Kafka and ClickHouse of `thalweg up`."""
