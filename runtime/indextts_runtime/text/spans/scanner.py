"""Goes once through a text of one language, from left to right, and replaces each span with its words."""

import re
from collections.abc import Callable
from functools import cache

from ..lexicon import LETTER, Lexicon
from ..markup.inserts import INSERT, Insert, Inserts
from ..traced import TracedText
from . import (
    abbreviations,
    addresses,
    amounts,
    codes,
    dashes,
    dates,
    fractions,
    marked,
    operators,
    roman,
    times,
    years,
)
from .number_words import read_digits
from .span import Span, SpanClass

# Where several classes could take a span, the first does. So the narrow ones come before the wide.
CLASSES: list[SpanClass] = [
    marked.Marked(),
    marked.Answer(),
    addresses.Address(),
    addresses.FilePath(),
    abbreviations.Connective(),
    dates.FullDate(),
    dates.NamedDate(),
    dates.CalendarName(),
    dates.DayOfMonth(),
    dates.BracketedWeekday(),
    abbreviations.Street(),
    abbreviations.Title(),
    abbreviations.BeforeNumber(),
    abbreviations.LabelWord(),
    abbreviations.Abbreviation(),
    abbreviations.State(),
    abbreviations.Hemisphere(),
    codes.HouseNumber(),
    roman.RomanNumeral(),
    abbreviations.Initials(),
    addresses.DottedName(),
    years.JapaneseEra(),
    years.ChineseEra(),
    codes.Hexadecimal(),
    dates.YearAndMonth(),
    dates.MonthAndDay(),
    codes.Label(),
    codes.Telephone(),
    codes.DottedNumber(),
    times.Score(),
    times.Duration(),
    times.CompactDuration(),
    times.Clock(),
    times.Ratio(),
    codes.Code(),
    years.Decade(),
    years.AgeGroup(),
    years.ShortYear(),
    years.ChineseYear(),
    fractions.EnglishOrdinal(),
    fractions.SpanishOrdinal(),
    codes.ModelName(),
    years.EnglishYear(),
    fractions.NumberPair(),
    dashes.Minus(),
    dashes.Range(),
    dashes.NameHyphen(),
    amounts.FeetAndInches(),
    fractions.Fraction(),
    amounts.ScientificNumber(),
    amounts.Amount(doubtful=True),
    amounts.Amount(doubtful=False),
    amounts.LoneCurrency(),
    operators.Rate(),
    operators.Slash(),
    operators.Power(),
    operators.Times(),
    operators.Asterisk(),
    operators.Arrow(),
    operators.MenuPath(),
    operators.Factorial(),
    operators.Comparison(),
    operators.Prefix(),
    operators.Symbol(),
]
# A span can start at a word, a digit or a mark. Han characters and kana start none.
TOKEN = re.compile(rf"[{LETTER}]+|[^\s\u3041-\u30fa\u3400-\u9fff]")
# A number and what it counts are one expression, so that no segment ends between them.
NUMBER_PHRASE = re.compile(
    rf"(?:[$€£¥] ?)?\d(?:[-–~.,:/$€£¥%]{{0,3}}\d){{0,30}}%?(?: ?(?:[{LETTER}]{{1,30}}|[^\W\d]))?"
)


class Scanner:
    def __init__(
        self, lexicon: Lexicon, grammar: Callable[[str], str | None], inserts: Inserts, warnings: list[str]
    ) -> None:
        self._lexicon, self._grammar, self._inserts, self._warnings = lexicon, grammar, inserts, warnings

    def read(self, text: TracedText) -> TracedText:
        """Returns the text with words for its spans. No digit is left in it."""
        origins = text.merge_origins(NUMBER_PHRASE).origins
        source = TracedText(text.text, origins)
        parts: list[TracedText] = []
        previous, done, position = None, 0, 0
        while token := TOKEN.search(text.text, position):
            position = token.end()
            if span := self._classify(text, token.start(), previous):
                if token.start() > done:
                    parts.append(source[done : token.start()])
                if words := self._set_apart(self._words(span), parts[-1].text if parts else "", span.after):
                    parts.append(TracedText(words, [origins[token.start()]] * len(words)))
                previous, done = span, span.match.end()
                position = done
        return TracedText.join([*parts, source[done:]])

    def _read_text(self, text: str) -> str:
        return self.read(TracedText.typed(text.replace(INSERT, " "))).text

    def _classify(self, text: TracedText, start: int, previous: Span | None) -> Span | None:
        insert = self._inserts.get(text.origins[start])
        for kind, form in _forms(self._lexicon):
            if (match := form.match(text.text, start)) and match[0]:
                span = Span(match, self._lexicon, kind, previous, insert, self._grammar, self._read_text)
                try:
                    if not kind.fits(span):
                        continue
                except Exception:
                    span.kind = UNREADABLE
                if previous:
                    previous.previous = None  # A long chain of spans would be freed recursively.
                return span
        return None

    def _words(self, span: Span) -> str:
        """Reads a span. If its reader fails, the request goes on, and no letter or digit is lost."""
        try:
            return span.kind.read(span)
        except Exception:
            typed = (span.insert or Insert("", span[0])).content
            self._warnings.append(f"{typed[:60]!r} could not be read as a whole, so it is read plainly")
            return re.sub(r"\d+|[^\w\s]", lambda part: f" {self._plain(part[0])} ", typed)

    def _plain(self, part: str) -> str:
        if part.isdecimal():
            return read_digits(part, self._lexicon)
        return str(self._lexicon.table("marks").get(part) or operators.read_symbol(part, self._lexicon))

    def _set_apart(self, words: str, before: str, after: str) -> str:
        """Adds a space where the words would touch a letter or a digit, as the 4 of A4 would."""
        last, following, has_spaces = before[-1:], after[:1], bool(self._lexicon.space)
        if last.isalnum() and words[:1].isalnum() and (has_spaces or (last + words[0]).isascii()):
            words = " " + words
        is_before_latin = (words[-1:] + following).isascii() and following.isalpha()
        if words[-1:].isalnum() and following.isalnum() and (has_spaces or is_before_latin):
            words += " "
        return words


UNREADABLE = SpanClass()


@cache
def _forms(lexicon: Lexicon) -> list[tuple[SpanClass, re.Pattern[str]]]:
    return [
        (kind, re.compile(kind.form(lexicon), re.VERBOSE))
        for kind in CLASSES
        if lexicon.code in kind.languages
    ]
