"""Events: how they are read, stored and ordered."""
