"""ClickHouse: connection, migrations and queries."""
