"""Writes a user's project, and brings it to a newer version."""
