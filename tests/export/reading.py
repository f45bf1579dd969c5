"""Reads pt-export's text for people."""

from harness import export


def text_of(stream, *options):
    """The output, which must fit a terminal."""
    text = export(stream, *options).decode()
    assert max(map(len, text.splitlines())) <= 80, text
    return text


def words_of(stream, *options):
    """The same, with its lines joined."""
    return " ".join(text_of(stream, *options).split())


def verdict_in(text):
    """The first paragraph of what --explain wrote, on one line."""
    return " ".join(text.partition("\n\n")[0].split())


def verdict_of(stream, *options):
    return verdict_in(text_of(stream, "--explain", *options))
