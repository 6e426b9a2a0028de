"""All that only an older stored format needs."""
