"""The table and the bucket: rows, indexes and stored formats."""
