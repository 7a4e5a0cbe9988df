"""The formats of Kafka records, each with its own version constant."""
