"""The checks of `sursa-inbox doctor`. None changes anything."""
