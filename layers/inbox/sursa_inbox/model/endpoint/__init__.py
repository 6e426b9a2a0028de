"""The endpoint at Sursa: its scope and its secrets."""
