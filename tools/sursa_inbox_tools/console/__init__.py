"""The web console. It has no rules of its own: each page calls `operations`."""
