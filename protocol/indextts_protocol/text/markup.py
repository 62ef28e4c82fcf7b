"""Finds the markup that a text may hold for the model, and tells whether a text has anything to speak."""

import re
from collections.abc import Iterable

# This is stricter than the official pattern, which takes `a < b | c > d` for an annotation.
ANNOTATION = re.compile(
    r"""
    <  (?![ ]) ([^<|>\n]++) (?<![ ])    # the word, with no space at either end
    \| (?![ ]) ([^<|>\n]++) (?<![ ])    # its reading, likewise
    >
    """,
    re.VERBOSE,
)
# This matches whatever is meant as a break, so that a misspelt one is refused and not read aloud.
BREAK = re.compile(
    r"""
    <break
    (?: \s*+ /?>                                # no attribute
      | \s++ (?: \d | \w++\s*+= ) [^<>]*+ >?    # or a number or any attribute, even if the tag is not closed
    )
    (?:</break>)?
    """,
    re.IGNORECASE | re.VERBOSE,
)
ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
# A text that ends with this stops within a tag or a link's target. Spoken apart, the rest would be text.
UNFINISHED = re.compile(
    r"""
    (?: < (?: !-? | /? (?: [a-zA-Z][a-zA-Z:-]* )? (?: (?<!<) [ ][\w:-]*+ (?: =[^<>\n]*+ )? )? )
      | \]\( [^()\s]*+
    ) \Z
    """,
    re.VERBOSE,
)


def has_words(text: str) -> bool:
    """Tells whether the text has a letter or a digit. The server refuses a text without any."""
    return any(map(str.isalnum, text))


def may_hide_words(text: str) -> bool:
    """Tells whether a text has markup that could hide some of it, which only the server can work out."""
    return bool(re.search(r"<[a-zA-Z!?]|\][(\[:]|\[\^|\\[a-z]|\A---", text))


def spliced(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Takes the start, the end and the replacement of each piece of markup, in the text's order."""
    parts, done = [], 0
    for start, end, replacement in edits:
        parts += [text[done:start], replacement]
        done = end
    return "".join([*parts, text[done:]])
