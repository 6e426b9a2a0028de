"""What the tests that plant faults share."""

PACED = {"limited": ("paced",), "long_share": 0, "missed_share": 0}


def wrapped(owner, name, change):
    real = getattr(owner, name)
    return owner, name, lambda *arguments, **options: change(real(*arguments, **options), *arguments)
