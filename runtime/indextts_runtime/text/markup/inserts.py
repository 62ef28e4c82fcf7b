"""Sets aside what markup has marked as special, until the text's language is known and it can be read."""

from typing import NamedTuple

from ..traced import TracedText

# These are lone surrogates, which no typed text can hold. readings.py uses others.
INSERT = "\ud802"  # This stands in the text for one insert.
YES, NO = "\ud803", "\ud804"  # These stand for a tick and a cross that are the answer to something.
STAR = "\ud805"  # This hides an asterisk from the Markdown parser.


class Insert(NamedTuple):
    """A formula's LaTeX, a program's notation, or the content of a <say-as> element."""

    kind: str  # It is `formula`, `notation`, or the element's `interpret-as`.
    content: str


class Inserts(dict[int, Insert]):
    """Holds a text's inserts by their place in the typed text."""

    def __init__(self) -> None:
        # An expression that markup has replaced, such as an insert or an alias, is shown in this form.
        self.spellings: dict[int, TracedText] = {}

    def add(self, origin: int, kind: str, content: TracedText) -> TracedText:
        self[origin], self.spellings[origin] = Insert(kind, content.text), content
        return TracedText(INSERT, [origin])
