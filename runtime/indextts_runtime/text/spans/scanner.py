"""Goes once through a text of one language, from left to right, and replaces each span with its words."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from ...errors import log_without_message
from ..lexicon import LETTER, Lexicon
from ..markup.inserts import INSERT, Insert, Inserts
from ..traced import TracedText
from . import (
    abbreviations,
    addresses,
    amounts,
    arabic,
    codes,
    dashes,
    dates,
    fractions,
    lists,
    marked,
    operators,
    roman,
    times,
    years,
)
from .expressions import Expressions
from .span import Span, SpanClass

# Where several classes could take a span, the first does. So the narrow ones come before the wide.
CLASSES: list[SpanClass] = [
    operators.Sign(),
    marked.Marked(),
    marked.Answer(),
    addresses.Address(),
    addresses.Notation(),
    addresses.FilePath(),
    abbreviations.Connective(),
    codes.Standard(),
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
    years.Season(),
    lists.NumberList(),
    lists.WideThousands(),
    lists.DottedList(),
    dates.YearAndMonth(),
    dates.MonthAndDay(),
    codes.Label(),
    codes.Telephone(),
    codes.DottedNumber(),
    times.Verse(),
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
    operators.Charge(),
    dashes.Minus(),
    dashes.Range(),
    dashes.NameHyphen(),
    amounts.FeetAndInches(),
    amounts.ArcMark(),
    fractions.Fraction(),
    amounts.ScientificNumber(),
    arabic.CountedNoun(),
    amounts.Amount(doubtful=True),
    amounts.Amount(doubtful=False),
    amounts.LoneCurrency(),
    operators.LoneUnit(),
    operators.Slash(),
    operators.Power(),
    operators.Absolute(),
    operators.Times(),
    operators.Asterisk(),
    operators.Arrow(),
    operators.MenuPath(),
    operators.Postfix(),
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
# Without a pause, 20 5 would sound as 25. Single digits in a row, as in a code, need none.
TWO_NUMBERS = re.compile(r"(?!(?<![\d.,])\d \d(?![.,]?\d))\d [($€£¥]?\d")


class Scanner:
    def __init__(
        self, lexicon: Lexicon, grammar: Callable[[str], str | None], inserts: Inserts, warnings: list[str]
    ) -> None:
        self._lexicon, self._grammar, self._inserts, self._warnings = lexicon, grammar, inserts, warnings
        self._has_logged = False

    def read(self, text: TracedText, own: range, is_formula: bool = False) -> TracedText:
        """Returns the part `own` with words for its spans. No digit is left in it.

        A span sees what is around that part, but never reaches across its edges.
        """
        expressions = Expressions(text.text, self._lexicon, is_formula)
        previous = None
        for span in self._spans(text, expressions, range(own.start), None):
            previous = span
        source = text[own.start : own.stop].merge_origins(NUMBER_PHRASE)
        parts: list[TracedText] = []
        done = 0
        for span in self._spans(text, expressions, own, previous):
            start, end = (at - own.start for at in span.match.span())
            # A sign's words bring the spaces that their language needs.
            gap = (
                source[done:start].trimmed() if isinstance(span.kind, operators.Sign) else source[done:start]
            )
            if gap.text == " " and span.previous and TWO_NUMBERS.match(text.text, span.match.start() - 2):
                gap = TracedText(", ", gap.origins * 2)
            if gap.text:
                parts.append(gap)
            if words := self._set_apart(self._words(span), parts[-1].text if parts else "", span.after):
                parts.append(TracedText(words, [source.origins[start]] * len(words)))
            done = end
        return TracedText.join([*parts, source[done:]])

    def _read_text(self, text: str, is_formula: bool = False) -> str:
        return self.read(TracedText.typed(text.replace(INSERT, " ")), range(len(text)), is_formula).text

    def _spans(
        self, text: TracedText, expressions: Expressions, part: range, previous: Span | None
    ) -> Iterator[Span]:
        position = part.start
        while token := TOKEN.search(text.text, position, part.stop):
            position = token.end()
            place = range(token.start(), expressions.next_sign(token.start(), part.stop))
            if span := self._classify(text, expressions, place, previous):
                yield span
                previous, position = span, span.match.end()

    def _classify(
        self, text: TracedText, expressions: Expressions, place: range, previous: Span | None
    ) -> Span | None:
        start, end = place.start, place.stop
        readers = self._grammar, self._read_text, partial(self._read_text, is_formula=True)
        insert = self._inserts.get(text.origins[start])
        for kind, form in _forms(self._lexicon):
            match = form.match(text.text, start)
            if match and match.end() > end:
                match = form.match(text.text, start, end)
            if match and match[0]:
                span = Span(match, self._lexicon, kind, previous, insert, expressions, *readers)
                try:
                    if not kind.fits(span):
                        continue
                except Exception as error:
                    self._log(error)
                    span.kind = UNREADABLE
                if previous:
                    previous.previous = None  # A long chain of spans would be freed recursively.
                return span
        return None

    def _words(self, span: Span) -> str:
        """Reads a span. If its reader fails, the request goes on, and no letter or digit is lost."""
        try:
            return span.kind.read(span)
        except Exception as error:
            self._log(error)
            typed = (span.insert or Insert("", span[0])).content
            self._warnings.append(f"{typed[:60]!r} could not be read as a whole, so it is read plainly")
            return re.sub(
                r"\d+|[^\w\s]", lambda part: f" {addresses.read_parts(part[0], self._lexicon)} ", typed
            )

    def _log(self, error: Exception) -> None:
        if not self._has_logged:  # One text may hold the same span a thousand times.
            log_without_message("a span of a text could not be read", error)
        self._has_logged = True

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
