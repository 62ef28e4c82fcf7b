"""Tells where the sentences of subtitles end, and joins the parts of one that runs over several cues."""

import re

CLOSERS = "\"'”’»」』)）]】 \t\n"
TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|Sr|Sra)\.$")
NOTE = re.compile(r"[\[(（【][^\])）】]*[\])）】]")
ELLIPSIS = ("...", "…")


def ends_sentence(text: str) -> bool:
    text = text.rstrip(CLOSERS)
    return text.endswith(tuple(".!?…。！？؟♪♫")) and not TITLE.search(text[-8:])


def joined_sentence(first: str, second: str) -> str | None:
    """Returns the two as one text if the second goes on with the sentence of the first."""
    # Subtitlers mark such a break with dots on both sides, or on one side and with a small letter.
    if first.endswith(ELLIPSIS) and (second.startswith(ELLIPSIS) or second[:1].islower()):
        return f"{first.rstrip('.… ')} {second.lstrip('.… ')}"
    is_note = NOTE.fullmatch(first) or NOTE.fullmatch(second) or second.startswith(("♪", "♫"))
    return None if ends_sentence(first) or is_note else f"{first} {second}"
