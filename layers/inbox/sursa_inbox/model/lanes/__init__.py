"""Lanes: one consumer's progress on one object, and each step that changes it."""
