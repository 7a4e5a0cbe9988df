"""Kafka clients. No other package imports confluent-kafka."""
