"""Knows the marks that end a sentence. Those who divide a text without the front end go by these alone."""

import re

# Devanagari, Urdu, Armenian, Ethiopic, Burmese, Khmer and Tibetan have these in place of `.`, `?` and `,`.
OWN_STOPS, OWN_QUESTION_MARKS, OWN_COMMAS = "।॥۔։።။។៕།", "؟፧", "،՝፣፤၊"
OWN_ENDS = OWN_STOPS + OWN_QUESTION_MARKS
LAST_MARK = re.compile(rf"""(?:[.!?…。！？{OWN_ENDS}]["'”’」』)）*_]*+|\n\s*\n|</p>)\s*+\Z""")


def ends_sentence(text: str) -> bool:
    """Tells whether a text ends with a sentence's last mark, or with a paragraph."""
    return bool(LAST_MARK.search(text[-200:]))
