"""Numbers whose comma or middle dot parts them, and is no separator of thousands or decimals."""

import re

from .number_words import read_digits, read_number
from .span import END, Span, SpanClass
from .units import has_unit

# India parts its lakhs and crores by twos.
ONE_NUMBER = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}")


class NumberList(SpanClass):
    """5,100,200,30, or after a cue such as "respectively", 185,190,205."""

    languages = ("en", "zh", "ja")
    pattern = rf"\d{{1,9}}+ (?: , \d{{1,9}}+ ){{1,200}}+ {END}"

    def fits(self, span: Span) -> bool:
        if not ONE_NUMBER.fullmatch(span[0]):
            return not re.search(r",000\b", span[0])
        if not re.fullmatch(r"[1-9]\d\d(?:,[1-9]\d\d)+", span[0]):
            return False
        # Beside another such number, it is itself one item of the list.
        is_item = re.search(r"\d,\d{3}", span.before[-20:] + " " + span.after[:20])
        is_bracketed = span.follows_pattern(r"[\[{]") and span.precedes_pattern(r"[\]}]")
        has_cue = span.follows_cue("list") or span.precedes_cue("list_after")
        return not is_item and (is_bracketed or has_cue)

    def read(self, span: Span) -> str:
        return ", ".join(read_number(number, span.lexicon) for number in span[0].split(","))


class DottedList(SpanClass):
    """The day of an event, as in 3·15晚会, or a short list, as in 1・2年生. In 36・8度 the dot is a point."""

    languages = ("zh", "ja")
    pattern = rf"\d{{1,4}}+ (?: [·・•] \d{{1,4}}+ ){{1,12}}+ {END}"

    def fits(self, span: Span) -> bool:
        has_symbol = has_unit(span) and not span.precedes_cue("counter")
        is_decimal = has_symbol or span.precedes_cue("measure") or self._numbers(span)[0] == "0"
        return len(self._numbers(span)) > 2 or not is_decimal

    def read(self, span: Span) -> str:
        numbers, lexicon = self._numbers(span), span.lexicon
        is_day = len(numbers) == 2 and int(numbers[0]) <= 12 and int(numbers[1]) <= 31
        if is_day and span.language == "zh" and not span.precedes_cue("ordinal_counter"):
            return read_digits("".join(numbers), lexicon)
        return ", ".join(read_number(number, lexicon) for number in numbers)

    def _numbers(self, span: Span) -> list[str]:
        return re.findall(r"\d+", span[0])
