"""A dash is a minus sign, the "to" of a range, or part of a name, as its neighbours make it."""

import re

from ..languages import HAN
from ..lexicon import LETTER
from .codes import ModelName
from .dates import YEAR, is_calendar_name
from .operators import NUMBER_AHEAD
from .span import Numeric, Span, SpanClass


class Minus(SpanClass):
    """A minus sign outside any expression: that of UTC-3, of -x, or of a Chinese shop's 满200-30."""

    pattern = "[-−–] (?![->])"

    def fits(self, span: Span) -> bool:
        is_discount = span.previous and span.previous.directly_follows_cue("threshold")
        if is_discount and span.joined_to(Numeric, by="元?"):
            return True
        if span.after.startswith("∞") or span.is_bracketed:
            return True
        if span.precedes_pattern("百分之"):
            return not span.follows_pattern(r"[\d点零一二三四五六七八九十]")
        is_offset = span.directly_follows_cue("time_zone") and span.precedes_pattern(r"\d")
        # Some typesetters use the minus sign as a hyphen.
        is_hyphen = span.follows_pattern("[A-Za-z]{2}") or span.precedes_pattern("[A-Za-z]{2}")
        is_in_an_amount = span.precedes_pattern(r"[$\d.]") and not span.follows_pattern("[A-Za-z]")
        return is_offset or (span[0] == "−" and not is_hyphen and not is_in_an_amount)

    def read(self, span: Span) -> str:
        is_binary = span.precedes_pattern(r"[ \d)）]") or span.follows_pattern("[A-Za-z]")
        return span.lexicon.spaced("minus") if is_binary else span.lexicon["-{}"].format("")


class Range(SpanClass):
    """The dash or tilde of 8am-6pm, Mon-Fri, Q1-Q3 or 9時〜午後5時, and the arrow of 5→10."""

    pattern = "-> | —— | [-–—~→]"

    def fits(self, span: Span) -> bool:
        mark = span[0]
        if span.lexicon.space:
            belongs_to_what_follows = span.follows_pattern(" ") and not span.precedes_pattern(" ")
            if belongs_to_what_follows or (mark == "—" and not span.precedes_pattern(r"\d")):
                return False
        if self._only_parts_numbers(span):
            return False
        if self._joins_a_series(span):
            return True
        if span.language == "ja" and mark == "~":  # A Japanese range may be left open, as in 500円〜.
            is_after_a_noun = span.follows_pattern(r"\w") and not span.directly_follows_cue("particle")
            return self._has_start(span) or (is_after_a_noun and span.precedes_pattern(NUMBER_AHEAD))
        is_capital_next = span.precedes_pattern(" ?[A-Z]")
        is_before_a_date = is_capital_next and is_calendar_name(_word_after(span), span.lexicon)
        has_end = span.precedes_pattern(NUMBER_AHEAD) or span.precedes_cue("range_end") or is_before_a_date
        return has_end and self._has_start(span)

    def read(self, span: Span) -> str:
        return span.lexicon.spaced("to")

    def _only_parts_numbers(self, span: Span) -> bool:
        """Tells whether a spaced dash would give a range a third end, or in Chinese make it fall."""
        if span.follows_pattern(r"\d [-–] \d+\D{0,2} ") and span.precedes_pattern(" "):
            return True
        low, high = re.search(r"(?<![\d.:])\d\d? \Z", span.before), re.match(r" \d\d?(?![\d.:])", span.after)
        return span.language == "zh" and bool(low and high and int(low[0]) > int(high[0]))

    def _has_start(self, span: Span) -> bool:
        if span.joined_to(ModelName):
            return span[0] != "-"
        counted = re.search(r"\d([^\d\s]{1,3}) ?\Z", span.before)
        return (
            span.joined_to(Numeric, by=r" ?|\.")
            or bool(counted and span.lexicon.is_word(counted[1], "counter"))
            or span.follows_pattern(r"(?:\d[)）]?|[日号][(（]\w{2,3}[)）]) ?")
            or (span[0] == "~" and span.follows_pattern(r"\d[A-Za-z]{1,2}"))  # 2k~3k
            or span.directly_follows_cue("range_start")
        )

    def _joins_a_series(self, span: Span) -> bool:
        """Tells whether both sides are days or months, Roman numerals, letters, or names such as Q1."""
        before = re.search(rf"([{LETTER}]*)(\d*)\.? ?\Z", span.before[-14:])
        assert before
        last, first = before[1], _word_after(span)
        if before[2]:
            return len(last) == 1 and last == first and last.isupper() and span.precedes_pattern(r"[A-Z]\d")
        if span.lexicon.space and all(is_calendar_name(word, span.lexicon) for word in (last, first)):
            return True
        if re.fullmatch("[IVX]+ [IVX]+", f"{last} {first}"):
            return True
        are_letters = re.fullmatch("[A-Z] [A-Z]", f"{last} {first}") and last < first
        return bool(are_letters) and (span[0] in "–~" or first == "Z" or span.follows_pattern("s [A-Z]"))


def _word_after(span: Span) -> str:
    word = re.match(rf" ?([{LETTER}]+)", span.after)
    return word[1] if word else ""


class NameHyphen(SpanClass):
    """The silent hyphen of 歼-15 or 碳-14. After other characters, the same mark is a minus sign."""

    languages = ("zh", "ja")
    pattern = rf"(?<={HAN.pattern}|[ァ-ー]) - (?=\d) | - (?={YEAR}[ ]?年)"

    def fits(self, span: Span) -> bool:
        names_a_year = span.precedes_pattern(r"20[0-3]\d(?![\d.])") and not span.directly_follows_cue(
            "negative"
        )
        if names_a_year or span.precedes_pattern(r"\d{4} ?年") or span.directly_follows_cue("hyphenated"):
            return True
        names_something = span.precedes_pattern(
            rf"\d{{1,3}}(?:[A-Z](?![A-Za-z])|(?![的和与或到至时乘加减除]){HAN.pattern})"
        )
        is_counted = span.lexicon.starts_with(span.after.lstrip("0123456789"), "counter")
        return names_something and not is_counted and not span.directly_follows_cue("negative")

    def read(self, span: Span) -> str:
        return ""
