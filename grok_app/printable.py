"""Untrusted text in a terminal."""


def printable(text: str) -> str:
    """Replace control characters, so that a name from a user's file cannot steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
