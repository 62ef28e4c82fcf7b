"""The spans whose class the markup has given: formulas, notation, <say-as> elements, ticks and crosses."""

import re

from ..characters import clean_characters
from ..markup.inserts import INSERT, NO, YES
from ..traced import TracedText
from .addresses import read_parts
from .fractions import spanish_ordinal
from .latex import read_latex
from .number_words import MAX_DIGITS, read_code, read_digits, spell
from .span import Span, SpanClass


class Marked(SpanClass):
    pattern = INSERT

    def read(self, span: Span) -> str:
        insert, lexicon = span.insert, span.lexicon
        assert insert
        content = clean_characters(TracedText.typed(insert.content)).text
        digits = content.replace(",", "").strip()
        is_number = digits.isdecimal() and len(digits) <= MAX_DIGITS
        match insert.kind:
            case "formula":
                return read_latex(content, span)
            case "notation":
                return read_parts(content, lexicon)
            case "telephone" | "digits":
                words = re.sub(r"\d[\d ()-]*", lambda run: f" {read_code(run[0], lexicon)} ", content)
            case "cardinal" | "number":
                words = spell(int(digits), span.language) if is_number else content
            case "ordinal":
                words = _ordinal(int(digits), span.language) if is_number else content
            case _:
                spelt = (read_digits(each, lexicon) if each.isdecimal() else each for each in content.upper())
                words = " ".join(spelt)
        return span.read_text(words.strip())


def _ordinal(number: int, language: str) -> str:
    if language == "es":
        return spanish_ordinal(number, is_feminine=False)
    return spell(number, language, "ordinal-masculine" if language == "ar" else "ordinal")


class Answer(SpanClass):
    pattern = f"[{YES}{NO}]"

    def read(self, span: Span) -> str:
        return span.lexicon.spaced("yes" if span[0] == YES else "no")
