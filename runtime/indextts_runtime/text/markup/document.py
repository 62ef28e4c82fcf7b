"""Turns typed text into the plain text that a reader would see, with each character's origin."""

import html
import re
from dataclasses import dataclass
from functools import cached_property

from indextts_protocol.text.markup import ANNOTATION, BREAK, ENTITY, has_words
from indextts_protocol.text.silent import gap_for, silent_elements

from ...errors import InvalidInput, log_without_message
from ..characters import clean_characters, remove_invisible
from ..readings import hide_annotations
from ..traced import TracedText
from .elements import Words
from .formulas import lift_formulas
from .inserts import INSERT, STAR, Inserts
from .loose_marks import AFTER_CLEANING, BROKEN_WORDS, CITATIONS, TICKS_AS_ANSWERS, UNPRINTED
from .markdown import read_markdown
from .shown import shown_text

# Markdown would take these asterisks for emphasis.
OPERATOR_STARS = re.compile(
    r"""
      (?<=[\d)]) \*++ (?=\d) | (?<=\b[a-z]) \*\* (?=\d)             # 138****5678 or x**2
    | (?<=[A-Za-z0-9)）%]) \* (?=[A-Za-z0-9(（]|[$.]\d)              # 2*3*4 or a*b
    | (?: (?<=\d\w) | (?<=\d\w\w) ) \* (?=\d)                       # 3米*4米
    | (?<=[\w）]) \* (?= [\w（(] [\w*+/（）()-]{0,30}+ [ ]?= )      # 长*宽*高=体积
    | (?<=[\d)][ ]) \* (?= [$]?\d [\d.,]*+ [ ]?[-+=/] )             # 5 *3 = 15
    | (?<=\\\\) \*                                                  # escaped once too often
    """,
    re.VERBOSE,
)
# A sum's asterisks are operators too where they follow its equals sign, as in 体积=长*宽*高.
PRODUCT = re.compile(r"= ?[\w+/（）()-]{1,30}+(?:\*[\w+/（）()-]{1,30}+)++")


@dataclass(frozen=True)
class Document:
    """A typed text after its markup. What is spoken and what is shown both come from `prose`."""

    typed: str
    source: TracedText  # This is the typed text without its silent elements.
    prose: TracedText  # This is the visible text, before its characters are made plain.
    text: TracedText  # This is what the normaliser reads.
    inserts: Inserts
    first_unclosed: int  # An element that changes its content opens here, and has not been closed.

    @cached_property
    def shown(self) -> TracedText:
        return shown_text(self.prose, self.typed, self.inserts.spellings)


def parse_document(typed: str, marks_readings: bool, warnings: list[str]) -> Document:
    inserts = Inserts()
    source = remove_silent(remove_invisible(TracedText.typed(typed).apply(UNPRINTED)), warnings)
    text = lift_formulas(source.replace(BREAK, " "), inserts)
    for annotation in ANNOTATION.finditer(text.text):
        inserts.spellings[text.origins[annotation.start()]] = text[slice(*annotation.span(1))]
    text = hide_annotations(text, marks_readings).replace(OPERATOR_STARS, lambda stars: STAR * len(stars[0]))
    text = TracedText(PRODUCT.sub(lambda product: product[0].replace("*", STAR), text.text), text.origins)
    words = Words(inserts)
    try:
        read_markdown(text, words, inserts)
        text = words.finish()
    except InvalidInput:
        raise
    except Exception as error:  # The request goes on, whatever a parser makes of its text.
        log_without_message("a text's markup could not be parsed", error)
        warnings.append("the text's markup could not be parsed, so it is read plainly")
    text = TracedText(text.text.replace(STAR, "*"), text.origins)
    prose = text.replace(ENTITY, lambda entity: html.unescape(entity[0])).apply(CITATIONS + BROKEN_WORDS)
    text = hide_annotations(clean_characters(prose.apply(TICKS_AS_ANSWERS)), marks_readings)
    # An insert inside a reading or a tag's attribute has lost its place.
    origins = text.origins
    text = text.replace(re.compile(INSERT), lambda mark: mark[0] if origins[mark.start()] in inserts else " ")
    first_unclosed = min(words.unclosed(), default=len(typed))
    return Document(typed, source, prose, text.apply(AFTER_CLEANING), inserts, first_unclosed)


def remove_silent(text: TracedText, warnings: list[str]) -> TracedText:
    parts, done = [], 0
    for element in silent_elements(text.text):
        gap = gap_for(element)
        parts += [text[done : element.start], TracedText(gap, [text.origins[element.start]] * len(gap))]
        done = element.end
        if element.end == element.content.stop == len(text.text) and has_words(
            text.text[element.content.start :]
        ):
            warnings.append(f"the text ends inside a {element.name} element, which is not spoken")
    return TracedText.join([*parts, text[done:]])
