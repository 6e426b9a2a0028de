"""The parts of a reconciler's run."""
