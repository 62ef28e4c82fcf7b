"""Turns typed text into the plain text that a reader would see, with each character's origin."""

import html
import re

from indextts_protocol.markup import BREAK

from ..characters import clean_characters, remove_invisible
from ..readings import hide_annotations
from ..traced import TracedText
from .elements import Words
from .formulas import lift_formulas
from .inserts import INSERT, Inserts
from .loose_marks import AFTER_CLEANING, BEFORE_CLEANING
from .markdown import read_markdown

ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
# Markdown would take these asterisks for emphasis: 2*3*4, a*b, or the hidden digits of 138****5678.
OPERATOR_STARS = re.compile(r"(?<=\d)\*++(?=\d)|(?<=[A-Za-z0-9)])\*(?=[A-Za-z0-9(])")
STAR = "\ud805"


def parse_document(text: TracedText, marks_readings: bool, warnings: list[str]) -> tuple[TracedText, Inserts]:
    """Returns the plain text, and what its markup has set aside."""
    inserts = Inserts()
    text = remove_invisible(text.replace(BREAK, " "))
    text = hide_annotations(lift_formulas(text, inserts), marks_readings)
    text = text.replace(OPERATOR_STARS, lambda stars: STAR * len(stars[0]))
    words = Words(inserts)
    try:
        read_markdown(text, words)
        text = words.finish()
    except Exception:  # The request goes on, whatever a parser makes of its text.
        warnings.append("the text's markup could not be parsed, so it is read plainly")
    text = TracedText(text.text.replace(STAR, "*"), text.origins)
    text = text.replace(ENTITY, lambda entity: html.unescape(entity[0])).apply(BEFORE_CLEANING)
    text = hide_annotations(clean_characters(text), marks_readings)
    # An insert inside a reading or a tag's attribute has lost its place.
    origins = text.origins
    text = text.replace(re.compile(INSERT), lambda mark: mark[0] if origins[mark.start()] in inserts else " ")
    return text.apply(AFTER_CLEANING), inserts
