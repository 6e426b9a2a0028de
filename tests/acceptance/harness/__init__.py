"""Runs the project as its users do: built and deployed by the real `sam`, on emulators."""
