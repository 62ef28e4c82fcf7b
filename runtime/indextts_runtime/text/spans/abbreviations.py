"""Abbreviations. Each is written out or loses its dots, so that none is taken for the end of a sentence."""

import re

from ..lexicon import LETTER, Lexicon, any_of
from .span import Span, SpanClass
from .units import WORD_END

START = rf"(?<![{LETTER}\d.'’])"  # An abbreviation does not start inside a word.
# After a dot, these are the closing marks, and then the end of the line or the next sentence's first word.
AFTER_DOT = re.compile(r"""["'”’)]*(?: *+(?:\n|$)| +["'“‘]?(?:[¿¡]|(?P<word>[A-Z][a-z]*)\b(?!\.)))""")
# This is the name of a street, before its "St" or "Dr": 12 Oak, on Elm, or 5th.
HOUSE = re.compile(r"\d (?:[NSEW]\.? )?(?:[A-Z][a-z]+ ){1,2}$|\d(?:st|nd|rd|th) $")
NAME = re.compile(r"\w,? [A-Z][a-z]+ $")


def dot_if_last(span: Span) -> str:
    """Returns a full stop if the span's last dot also ends a sentence, and otherwise nothing."""
    following = span[0].endswith(".") and AFTER_DOT.match(span.after)
    if not following:
        return ""
    word = following["word"]
    return "." if not word or span.lexicon.is_word(word.lower(), "opener") else ""


def dot_before_a_capital(span: Span) -> str:
    """Returns the dot if it also ends a sentence, as it may after "St." or "etc.", unlike "U.S."."""
    starts_a_sentence = span.precedes_pattern(r" [A-Z][a-z]+,? (?![A-Z][a-z])")
    return "." if span[0].endswith(".") and starts_a_sentence else dot_if_last(span)


def _dotted(table: dict[str, str]) -> str:
    """Returns a pattern for the table's abbreviations, in which a space may follow each inner dot."""
    return any_of(table).replace(r"\.", r"\.[ ]?")


class Connective(SpanClass):
    """A fixed form that never ends a sentence, such as e.g., w/o or 24/7."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"{START} {any_of(lexicon.table('connectives'))} (?: (?<=[./º°)]) | {WORD_END} (?![\d/]) )"

    def fits(self, span: Span) -> bool:
        if span[0] == "w/":
            return span.precedes_pattern(" ")
        return not (span[0] == "c/" and span.precedes_pattern(r" ?\d"))

    def read(self, span: Span) -> str:
        return str(span.lexicon.table("connectives")[span[0]])


class Street(SpanClass):
    def form(self, lexicon: Lexicon) -> str:
        return rf"{START} (?P<short>(?i:{any_of(lexicon.table('streets'))})) {WORD_END} \.?"

    def fits(self, span: Span) -> bool:
        short = span["short"]
        if HOUSE.search(span.before):
            return True
        if not short.istitle():
            return False
        before_a_name = span.precedes_pattern(" ?[A-Z]") and not dot_if_last(span)
        if short in span.lexicon.table("titles") and before_a_name:
            return short == "St" and bool(NAME.search(span.before))
        has_dot = span[0].endswith(".") and short != "Dr"  # Without a name before it, that is a doctor.
        return has_dot or span.follows_pattern(r"[A-Z][a-z]+ ") or short == "Hwy"

    def read(self, span: Span) -> str:
        return span.lexicon.table("streets")[span["short"].title()] + dot_before_a_capital(span)


class Title(SpanClass):
    def form(self, lexicon: Lexicon) -> str:
        titles = any_of(lexicon.table("titles"))
        return rf"{START} (?P<short>{titles}) (?: \. (?![ ]?[\d.]) | (?=[ ][A-ZÁÉÍÓÚ]) )"

    def fits(self, span: Span) -> bool:
        if span["short"] == "D":  # After a name, or before another, it is an initial.
            is_after_a_name = span.follows_pattern(r"[A-Z][\w.]* ")
            return span.precedes_pattern(" [A-ZÁÉÍÓÚ][a-zá-ú]") and "." in span[0] and not is_after_a_name
        return "." in span[0] or span.precedes_pattern(r" [A-ZÁÉÍÓÚ][a-zá-ú'’.]")  # Gen Z is no general.

    def read(self, span: Span) -> str:
        words = span.lexicon.table("titles")[span["short"]]
        if span.language == "es" and span.follows_pattern(r"\b[Ll]a "):
            words = re.sub("o$|(?<=or)$", "a", words)
        return words + ("" if span.after.strip() else dot_if_last(span))


class BeforeNumber(SpanClass):
    """No. 5 or pp. 12-14."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"{START} (?P<short>{any_of(lexicon.table('before_numbers'))}) \. [ ]? (?=[$€£]?\d|[IVX]+\b)"

    def fits(self, span: Span) -> bool:
        if span["short"] == "No" and span.follows_pattern(r"""[,:] ["“‘']"""):
            return False  # Someone is quoted as refusing.
        takes_numerals = span["short"].lower() in ("vol", "ch", "cap", "art", "s", "pt", "bk")
        return span.after[0] not in "IVX" or takes_numerals

    def read(self, span: Span) -> str:
        return span.lexicon.table("before_numbers")[span["short"]] + span.lexicon.space


class LabelWord(SpanClass):
    """The "No" of "world No 3", or the "km" of "el km 142"."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"(?<=[a-zá-ú,][ ]) {any_of(lexicon.table('labels'))} (?=[ ]?\d)"

    def fits(self, span: Span) -> bool:
        return not span.follows_pattern(", ") or span[0] != "No"

    def read(self, span: Span) -> str:
        return str(span.lexicon.table("labels")[span[0]])


class Abbreviation(SpanClass):
    def form(self, lexicon: Lexicon) -> str:
        return rf"{START} (?P<short>(?i:{_dotted(lexicon.table('abbreviations'))})) \."

    def fits(self, span: Span) -> bool:
        return bool(self._words(span))

    def read(self, span: Span) -> str:
        return self._words(span) + dot_before_a_capital(span)

    def _words(self, span: Span) -> str:
        """Looks the abbreviation up. One with a dot inside matches in any case, as does a lower-case one."""
        short, table = span["short"].replace(" ", ""), span.lexicon.table("abbreviations")
        dotted = {key.lower(): words for key, words in table.items() if "." in key}
        words = table.get(short) or dotted.get(short.lower())
        return str(words or (short.istitle() and table.get(short.lower())) or "")


class State(SpanClass):
    """The OR of Portland, OR 97205."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"(?<=[ ]) {any_of(lexicon.table('states'))} \b"

    def fits(self, span: Span) -> bool:
        if span.precedes_pattern(r",? \d{5}\b") and span.follows_pattern("[a-z],? "):
            return span[0] not in ("ID", "OR") or span.before.endswith(", ")
        after_town = re.search(r"[A-Z][a-z]+, $", span.before) and span.precedes_pattern(r"[,.;)]|$")
        return bool(after_town) and not span.lexicon.is_word(span[0].lower(), "not_state")

    def read(self, span: Span) -> str:
        return str(span.lexicon.table("states")[span[0]])


class Hemisphere(SpanClass):
    """The S of 54°S."""

    languages = ("en",)
    pattern = r"(?: (?<=\d°) | (?<=\d°[ ]) ) [NSEW] \b"

    def read(self, span: Span) -> str:
        return str(span.lexicon.table("compass")[span[0]])


class Initials(SpanClass):
    """J. Lee, but not the word I; and U.S.A."""

    languages = ("en", "es")
    pattern = rf"""
        {START} (?: (?:[A-Za-z]\.){{2,12}} (?:[A-Za-z]\b)?
                  | [A-Z]\.[A-Z]\b
                  | (?<!\d[ ]) [A-HJ-Z]\. (?=[ ][A-Z]) )
    """

    def read(self, span: Span) -> str:
        return " ".join(span[0].replace(".", "").upper()) + dot_if_last(span)
