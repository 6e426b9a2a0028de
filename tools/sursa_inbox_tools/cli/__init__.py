"""The `sursa-inbox` command."""
