"""Adapters for Kafka, ClickHouse, LMDB and the operating system, with settings and authentication."""
