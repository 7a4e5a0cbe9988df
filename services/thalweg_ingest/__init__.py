"""The ingest API: durable receipts, delivery status and pipeline status."""
