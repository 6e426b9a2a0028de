"""The endpoint at Sursa: its keys, its health and its secret."""
