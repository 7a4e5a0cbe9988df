"""The rows of the ClickHouse tables. Field names are column names."""
