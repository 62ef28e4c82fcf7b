"""Tells a comma or a dot that parts two numbers from one that marks thousands or decimals."""

import re

from .dates import RECENT_YEARS, read_year
from .number_words import read_digits, read_number
from .span import END, Numeric, Span, SpanClass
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
        before, after = (
            re.split(r"[。；]|\. ", span.before)[-1][-20:],
            re.split(r"[。；]|\. ", span.after)[0][:20],
        )
        if re.search(r"\d,\d{3}", f"{before} {after}"):  # It is itself one item of a list.
            return False
        numbers = [int(number) for number in span[0].split(",")]
        # The thousands of one number are seldom so close, and Chinese seldom marks them at all.
        are_alike = len(numbers) > 2 and max(numbers) < 1.5 * min(numbers) and span.language == "zh"
        is_bracketed = span.follows_pattern(r"[\[{]") and span.precedes_pattern(r"[\]}]")
        has_cue = is_bracketed or span.follows_cue("list") or span.precedes_cue("list_after")
        return has_cue or (are_alike and not span.follows_cue("amount"))

    def read(self, span: Span) -> str:
        numbers = span[0].split(",")
        words = [read_number(number, span.lexicon) for number in numbers]
        if int(numbers[0]) in RECENT_YEARS and len(numbers) == 2 and span.precedes_pattern("[(（]"):
            words[0] = read_year(numbers[0], span.lexicon)  # A journal is cited as 2020,41(16).
        return ", ".join(words)


class WideThousands(Numeric):
    """An amount such as 15,000元 that is typed with the wide comma, which otherwise parts two numbers."""

    languages = ("zh", "ja")
    pattern = rf"(?<!\d，) [1-9]\d{{0,2}} (?:，\d{{3}}){{1,3}} {END} (?!，\d)"

    def fits(self, span: Span) -> bool:
        return "，0" in span[0] or (span[0].index("，") < 3 and has_unit(span))

    def read(self, span: Span) -> str:
        return read_number(span[0].replace("，", ","), span.lexicon)


class DottedList(SpanClass):
    """The day of an event, as in 3·15晚会, or a short list, as in 1・2年生. In 36・8度 the dot is a point."""

    languages = ("zh", "ja")
    pattern = rf"\d{{1,4}}+ (?: [·・•./] \d{{1,4}}+ ){{1,12}}+ {END}"

    def fits(self, span: Span) -> bool:
        if re.search("[./]", span[0]):
            is_named = span.lexicon.starts_with(span.after.lstrip('”"」'), "event")
            is_heading = span.follows_pattern(r"(?:^|\n)") and len(span[0]) == len("6.2")
            return is_named and not is_heading and len(self._numbers(span)) == 2
        has_symbol = has_unit(span) and not span.precedes_cue("counter")
        first, second, *more = map(int, self._numbers(span))
        is_average = span.precedes_cue("counted") and second != first + 1  # 3・5人, unlike 2・3人
        return bool(more) or not (has_symbol or span.precedes_cue("measure") or is_average or first == 0)

    def read(self, span: Span) -> str:
        numbers, lexicon = self._numbers(span), span.lexicon
        is_day = len(numbers) == 2 and int(numbers[0]) <= 12 and int(numbers[1]) <= 31
        if is_day and span.language == "zh" and not span.precedes_cue("ordinal_counter"):
            return read_digits("".join(numbers), lexicon)
        return ", ".join(read_number(number, lexicon) for number in numbers)

    def _numbers(self, span: Span) -> list[str]:
        return re.findall(r"\d+", span[0])
