"""The story that `sursa-inbox demo` plays."""
