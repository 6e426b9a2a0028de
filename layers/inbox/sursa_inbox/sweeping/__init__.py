"""Waking work that is due, and pacing jobs."""
