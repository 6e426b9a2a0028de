"""Text for a terminal."""


def plain(text: object) -> str:
    """One line in which nothing acts on the terminal: control and direction characters show as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def plain_lines(text: str, indent: str = "") -> str:
    return "\n".join(indent + plain(line) for line in text.split("\n"))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
