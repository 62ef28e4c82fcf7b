"""Dates, in digits or with the name of a month or a day."""

import re
from functools import cache

from babel.dates import get_month_names

from ..lexicon import Lexicon, any_of
from .abbreviations import dot_before_a_capital, dot_if_last
from .number_words import read_digits, read_in_pairs, spell
from .span import END, Numeric, Span, SpanClass
from .units import WORD_END, has_unit

YEAR = r"(?:1\d|20)\d\d"
MONTH = r"(?:1[0-2]|0?[1-9])"
DAY = r"(?:3[01]|[12]\d|0?[1-9])"
SUFFIX = r"(?i:st|nd|rd|th)"
RECENT_YEARS = range(1990, 2036)
COMMON_FRACTIONS = ("1/2", "1/3", "2/3", "1/4", "3/4")
WORDS_LIKE_MONTHS = ("may", "march", "mar", "MAY")


@cache
def months(lexicon: Lexicon) -> dict[str, int]:
    """Returns the number of each month by its full and its short names, in lower case."""
    found = {"sept": 9, "sep": 9}
    for width in ("wide", "abbreviated"):
        for number, name in get_month_names(width, locale=lexicon.code).items():
            found[name.lower().rstrip(".")] = number
    return found


def read_year(digits: str, lexicon: Lexicon) -> str:
    if lexicon.code == "zh":
        return read_digits(digits, lexicon)
    if lexicon.code == "en" and (len(digits) == 4 or digits == "00"):
        return read_in_pairs("2000" if digits == "00" else digits)
    if lexicon.code == "en" and digits.startswith("0"):
        return f"oh {spell(int(digits), 'en')}"
    return spell(int(digits), lexicon.code)


def _read_date(lexicon: Lexicon, year: str, month: int, day: str) -> str:
    """Reads a date that lacks at most one of its year and its day."""
    name = get_month_names("wide", locale=lexicon.code)[month]
    parts = {
        "year": year and read_year(year, lexicon),
        "month": re.sub(r"\d+", lambda number: spell(int(number[0]), lexicon.code), name),
        "day": day and _read_day(day, lexicon),
    }
    return lexicon["date" if year and day else "month and year" if year else "month and day"].format(**parts)


def _read_day(day: str, lexicon: Lexicon) -> str:
    return spell(int(day), lexicon.code, "ordinal" if lexicon.code == "en" else "numbering")


def _is_day_first(span: Span) -> bool:
    return span.language in ("es", "ar") or span.is_near_cue("day_first")


def _month_and_day(first: str, second: str, day_first: bool) -> tuple[int, str] | None:
    """Takes the usual order, or else the only one that is possible."""
    for month, day in [(second, first), (first, second)] if day_first else [(first, second), (second, first)]:
        if 1 <= int(month) <= 12 and 1 <= int(day) <= 31:
            return int(month), day
    return None


class FullDate(Numeric):
    """2027-12-25, 25/12/2027 or 12/25/27."""

    pattern = r"""
        (?P<a> [12]\d{3} | \d\d? ) (?P<mark>[-/.]) (?P<b>\d\d?) (?P=mark) (?P<c> [12]\d{3} | \d\d? )
        (?! \d | [.,/]\d ) (?: T (?=\d) )?
    """

    def fits(self, span: Span) -> bool:
        return bool(self._parts(span)) and not (span.follows_pattern("[A-Za-z]") or span.follows_cue("code"))

    def read(self, span: Span) -> str:
        parts = self._parts(span)
        assert parts
        return _read_date(span.lexicon, *parts)

    def _parts(self, span: Span) -> tuple[str, int, str] | None:
        a, b, c = span["a"], span["b"], span["c"]
        is_short = len(a) < 4 and len(c) < 4
        if (is_short and span["mark"] != "/" and not span.follows_cue("date")) or len(a) == len(c) == 4:
            return None
        if len(a) == 4 or (is_short and not span.lexicon.space):
            return (a, int(b), c) if len(a) > 1 and re.fullmatch(f"{MONTH} {DAY}", f"{b} {c}") else None
        found = _month_and_day(a, b, _is_day_first(span))
        return (c, *found) if found and len(c) > 1 else None


class YearAndMonth(Numeric):
    """2027/06, 2019.09 or 06/2027, and on a card 06/27."""

    pattern = rf"""
        (?: (?P<year>(?:19|20)\d\d) [-/.] (?P<month>{MONTH})
          | (?P<month_first>{MONTH}) [-/.] (?P<year_last>(?:19|20)\d\d)
          | (?P<card_month>0[1-9]|1[0-2]) / (?P<card_year>[2-4]\d)
        ) {END}
    """

    def fits(self, span: Span) -> bool:
        if span["card_month"]:
            return span.is_near_cue("expiry") and not span.directly_follows_cue("date")
        if has_unit(span) or span.directly_follows_cue("law") or span.is_in_arithmetic:
            return False
        month = span["month"] or span["month_first"]
        if span["year"] and int(span["year"]) % 100 + 1 == int(month) and span.lexicon.space:
            return False  # This is a season, such as 2008-09.
        if "." in span[0]:
            starts_a_range = span.precedes_pattern(r" ?[-–~—] ?\d{4}\.")
            is_in_range = starts_a_range or span.joined_to(YearAndMonth, by=" ?[-–~—] ?")
            has_cue = span.follows_cue("year_month") or is_in_range or month.startswith("0")
            return bool(not span.lexicon.space and has_cue and not span.follows_cue("amount"))
        return len(month) == 2 or span.follows_cue("year_month", "date")

    def read(self, span: Span) -> str:
        year = span["year"] or span["year_last"] or span["card_year"]
        month = span["month"] or span["month_first"] or span["card_month"]
        return _read_date(span.lexicon, year, int(month), "")


class MonthAndDay(Numeric):
    """3/14, where its neighbours or its leading zero show that it is no fraction."""

    pattern = rf"(?P<a>\d\d?) (?P<mark>[-/.]) (?P<b>\d\d?) {END} (?!{SUFFIX}|-\d(?!\d?[/.]))"

    def fits(self, span: Span) -> bool:
        if not self._parts(span) or span.precedes_cue("fraction_after") or span.is_in_arithmetic:
            return False
        if has_unit(span) and not span.after.startswith("日"):
            return False
        if span["mark"] != "/":
            return len(span[0]) == 5 and span["a"].startswith("0") and not span.lexicon.space
        is_padded = span["a"].startswith("0") or span["b"].startswith("0")
        if is_padded or (span["b"] == "1" and not span.is_near_cue("odds")):
            return True
        has_weekday = span.precedes_pattern(r" ?[(（][月火水木金土日周]| (?:at )?\d\d?(?::\d\d| ?[ap]m)")
        if has_weekday or span.joined_to(MonthAndDay, by=r"[^\d]{1,9}") or span.directly_follows_cue("date"):
            return True
        has_other_cue = span.directly_follows_cue("fraction_before") or span.is_near_cue("rating")
        if has_other_cue or span[0] in COMMON_FRACTIONS:
            return False
        has_cue_before = span.follows_cue("date") or span.directly_follows_cue("maybe_date")
        has_weak_cue = has_cue_before or span.precedes_cue("date_after")
        is_no_fraction = int(span["b"]) not in (2, 3, 4, 5, 8, 10, 16) or int(span["a"]) >= int(span["b"])
        return span.language == "ja" or (has_weak_cue and is_no_fraction)

    def read(self, span: Span) -> str:
        parts = self._parts(span)
        assert parts
        words = _read_date(span.lexicon, "", *parts)
        return words.removesuffix("日") if span.after.startswith("日") else words

    def _parts(self, span: Span) -> tuple[int, str] | None:
        if not span.lexicon.space and int(span["a"]) > 12:
            return None
        return _month_and_day(span["a"], span["b"], _is_day_first(span))


class NamedDate(Numeric):
    """Jan. 5, March 3-5, the 4th of March, 3-5 May or 15-Jan-20."""

    languages = ("en", "es")

    def form(self, lexicon: Lexicon) -> str:
        month = f"(?i:{any_of(months(lexicon))}){WORD_END}"
        return rf"""
            (?: (?P<month_first>{month}) \.? [ -] (?P<day>{DAY}) {SUFFIX}?
                (?: [ ]?[-–][ ]? (?P<last_day>{DAY}) {SUFFIX}? (?! [ ]?[ap]\.?m | [ ]{month} ) )?
                {WORD_END} (?: {END} | (?=,{YEAR}) )
              | (?P<article> [Tt]he[ ] )? (?: (?P<first_day>{DAY}) {SUFFIX}? (?:[ ]?[-–][ ]?|[ ]to[ ]) )?
                (?P<day_first>{DAY}) {SUFFIX}? (?: [ ] (?:of[ ]|de[ ])? | (?P<mark>[-/]) )
                (?P<month>{month}) (?P<dot>\.)?
            )
            (?: (?: [ ,/-] (?={YEAR}) | (?P=mark) ) (?P<year> {YEAR} | \d\d ) (?! \d | [.,/]\d | -{month} ) )?
        """

    def fits(self, span: Span) -> bool:
        name = span["month"] or span["month_first"]
        if span.language == "es":
            is_doubtful = has_unit(span) or span.follows_pattern(r"\bde ")
            return bool(span["month"] or span["year"]) or not is_doubtful
        if span["day"] and has_unit(span):
            return False
        is_surely_a_date = span["year"] or re.search(rf"\d{SUFFIX}", span[0])
        return bool(is_surely_a_date) or name not in WORDS_LIKE_MONTHS

    def read(self, span: Span) -> str:
        lexicon = span.lexicon
        name = span["month"] or span["month_first"]
        month = get_month_names("wide", locale=span.language)[months(lexicon)[name.lower()]]
        days = [span[group] for group in ("first_day", "day_first", "day", "last_day") if span[group]]
        spoken = [_read_day(day, lexicon) for day in days]
        is_this_century = len(span["year"]) == 2 and 2000 + int(span["year"]) in RECENT_YEARS
        year = span["year"] and read_year("20" * is_this_century + span["year"], lexicon)
        if span.language == "es":
            words = " de ".join(filter(None, [" al ".join(spoken), month, year]))
        elif span["day"]:
            words = lexicon.join(month, " to ".join(spoken), year)
        else:
            article = span["article"].strip() or ("" if span.directly_follows_cue("determiner") else "the")
            words = lexicon.join(article, " to the ".join(spoken), "of", month, year)
        is_whole_name = name.lower() == month.lower()
        return words + ("." if is_whole_name and span[0].endswith(".") else dot_before_a_capital(span))


class DayOfMonth(Numeric):
    """The 22 of Sat 22."""

    languages = ("en",)
    pattern = rf"{DAY} (?= [ ] (?:[-–]|to|and) [ ] [A-Z][a-z]+ [ ] \d )"

    def fits(self, span: Span) -> bool:
        return span.joined_to(CalendarName) or span.follows_pattern("day ")

    def read(self, span: Span) -> str:
        return f"the {_read_day(span[0], span.lexicon)}"


class CalendarName(SpanClass):
    """Mon-Fri or Sept. 2026. Alone, "Sat" and "Jan" are other words."""

    languages = ("en", "es")

    def form(self, lexicon: Lexicon) -> str:
        names = any_of([*lexicon.table("weekdays"), *months(lexicon)])
        return rf"(?P<name>(?i:{names})) {WORD_END} (?P<dot>\.)?"

    def fits(self, span: Span) -> bool:
        name = span["name"]
        if (span.language == "en" and not name[0].isupper()) or self._full_name(span).lower() == name.lower():
            return False
        if name == "Sun" and span.follows_pattern(
            r"(?:[Tt]he|\S [A-Z][a-z]{3,}) "
        ):  # It is a star or a paper.
            return False
        link = r" ?(?:[-–/&,]|to|and|through|a|y) ?"
        neighbours = [
            re.search(rf"(\w+)\.?{link}\Z", span.before),
            re.match(rf"{link}(\w+)", span.after),
            re.match(r",? (\w+)\.? \d", span.after),
        ]
        if any(word and is_calendar_name(word[1], span.lexicon) for word in neighbours):
            return True
        if span.language == "es":
            return bool(span["dot"]) and span.precedes_pattern(r",? (?:de )?\d")
        is_weekday = name in span.lexicon.table("weekdays")
        starts_an_entry = is_weekday and span.follows_pattern("^|\n") and span.precedes_pattern(":")
        return starts_an_entry or span.precedes_pattern(r"[,:]? [('’]?\d")

    def read(self, span: Span) -> str:
        return self._full_name(span) + dot_if_last(span)

    def _full_name(self, span: Span) -> str:
        weekdays = {short.lower(): name for short, name in span.lexicon.table("weekdays").items()}
        name = span["name"].lower()
        return weekdays.get(name) or get_month_names("wide", locale=span.language)[months(span.lexicon)[name]]


def is_calendar_name(word: str, lexicon: Lexicon) -> bool:
    weekdays = {name.lower() for pair in lexicon.table("weekdays").items() for name in pair}
    return word.lower() in weekdays or word.lower() in months(lexicon)


class BracketedWeekday(Numeric):
    """The (火) after a Japanese date."""

    languages = ("ja",)

    def form(self, lexicon: Lexicon) -> str:
        day = any_of(lexicon.table("weekdays"))
        return rf"(?<=[日\d]) [ ]? [(（] (?P<days> {day} (?:[・~]?{day})? ) [)）]"

    def read(self, span: Span) -> str:
        words = span.lexicon.table("weekdays") | {"~": span.lexicon["to"]}
        return "".join(words.get(day, "") for day in span["days"])
