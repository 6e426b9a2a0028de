"""The only code that calls Sursa."""
