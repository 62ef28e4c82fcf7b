"""Follows the hidden parts of a reply that is still being written, so that no length or flush reveals one."""

import re

from indextts_protocol.text.markup import UNFINISHED
from indextts_protocol.text.silent import (
    FENCE,
    Element,
    find_elements,
    is_mentioned,
    silent_elements,
    tags_of,
)

LONG = 2000  # Content that is longer than this is dropped as it comes. No code span quotes so much.
# A tag inside a sentence may be only a word of it, so what follows is kept in case it is never closed.
LONGEST_IN_DOUBT = 100_000
LONG_ADDRESS = re.compile(rf"""((?:\]\(|=["']data:)[^\s()"']{{{LONG // 4}}})[^\s()"']++""")
PART_OF_A_TAG = re.compile(r"(?:</?[a-zA-Z]*\s*|--?)\Z")


def shortened(text: str) -> str:
    """Returns a text that is read in the same way, without the bulk of its hidden parts."""
    parts, done = [], 0
    for element in silent_elements(text):
        content = element.content
        is_in_doubt = element.end == element.start
        if element.start < done or len(content) < (LONGEST_IN_DOUBT if is_in_doubt else LONG):
            continue
        # At the start of a line, an opening tag is no longer in doubt.
        parts += [text[done : element.start], "\n" * is_in_doubt, text[element.start : content.start]]
        parts += _nested_tags(text, element)
        done = content.stop
        if done == len(text) and (begun := PART_OF_A_TAG.search(text[-40:])):
            parts.append(begun[0])
    return LONG_ADDRESS.sub(r"\1", "".join([*parts, text[done:]]))


def cut_for_flush(text: str) -> tuple[str, str]:
    """Returns what a flush speaks, and what the text after it must start with to be read as in the whole."""
    element = next((each for each in find_elements(text) if each.is_open), None)
    if element and element.name == FENCE:
        return text, text[element.start : element.content.start] + "\n"
    if element and element.end > element.start:
        return text[: element.start], text[element.start :]
    return ("", text) if element or UNFINISHED.search(text) else (text, "")


def _nested_tags(text: str, element: Element) -> list[str]:
    """Lists the tags of the same name inside an element, which decide where it ends."""
    tags = tags_of(element.name).finditer(text, element.content.start, element.content.stop)
    return [tag[0] for tag in tags if not (tag.lastgroup and is_mentioned(text, *tag.span()))]
