"""A plan's values, file, migrations, staleness and table."""
