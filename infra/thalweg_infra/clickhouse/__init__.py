"""The ClickHouse client, migrations and accounts."""
