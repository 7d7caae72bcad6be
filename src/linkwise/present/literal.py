"""Makes a user's text safe to show."""


def printable(text: str) -> str:
    """With control characters spelt out, so that a label can neither break a line nor steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() or letter in "\u00a0\u200c\u200d" else letter.encode("unicode_escape").decode()
        for letter in text
    )
