"""Text to store or to print."""


def storable(text: str) -> str:
    """Escape lone surrogates, which no database accepts, and NUL, which PostgreSQL refuses."""
    # The text may be a subclass of str, with its own `encode`.
    return str.encode(text, errors="backslashreplace").decode().replace("\0", "\\x00")


def printable(text: str) -> str:
    """Escape control characters, so that the text is safe to print on a terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as "1 job" or "2,000 jobs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
