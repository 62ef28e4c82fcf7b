"""Years, eras and decades."""

import re

from ..lexicon import Lexicon, any_of
from .dates import RECENT_YEARS, YEAR, is_calendar_name, read_year
from .number_words import read_digits, read_in_pairs, spell
from .span import END, Numeric, Span, SpanClass
from .units import WORD_END, has_unit

MODERN_YEARS = range(1900, RECENT_YEARS.stop)
LIKELY_YEAR = r"(?!\d\d00)(?:19\d|20[0-3])\d(?!\d)"
REST_OF_RANGE = re.compile(r"\A(?:[-–]| to )\d{4}")
LINK = " ?[-–—~到至] ?"


class JapaneseEra(Numeric):
    """R6年 or H.30."""

    languages = ("ja",)

    def form(self, lexicon: Lexicon) -> str:
        eras = any_of(lexicon.table("eras"))
        return rf"(?P<era>{eras}) (?P<dot>\.)? (?P<year>[1-9]\d?) (?(dot) {END} | (?=年) )"

    def read(self, span: Span) -> str:
        words = span.lexicon.table("eras")[span["era"]] + spell(int(span["year"]), "ja")
        return words if span.precedes_pattern("年") else words + "年"


class ChineseEra(Numeric):
    """221 BC."""

    languages = ("zh",)

    def form(self, lexicon: Lexicon) -> str:
        return rf"(?P<year>\d{{3,4}}) 年? [ ]? (?P<era>(?i:{any_of(lexicon.table('eras'))})) {WORD_END}"

    def read(self, span: Span) -> str:
        return f"{span.lexicon.table('eras')[span['era'].lower()]}{read_digits(span['year'], span.lexicon)}年"


class Decade(Numeric):
    """1990s, '90s, her 20s, and plurals such as 100s. Elsewhere the s means seconds."""

    languages = ("en",)
    pattern = r"(?P<mark>['’‘])? (?P<digits> (?:1[1-9]|20)\d0 | [1-9]0 | 10{2,3} ) (?P<own>['’])? s \b"

    def fits(self, span: Span) -> bool:
        digits = span["digits"]
        if digits in ("100", "1000"):
            return span.precedes_pattern(" of") or span.directly_follows_cue("decade")
        if len(digits) == 4 or span["mark"] or span["own"] or span.directly_follows_cue("decade"):
            return True
        ends_a_range = span.follows_pattern(r"\d[-–]")  # 51-60s
        if ends_a_range or span.follows_cue("seconds") or span.precedes_cue("seconds_after"):
            return False
        is_listed = span.joined_to(Decade, by=r"[-–/, ]*(?:and |or |to )?(?:\w+[ -])?")
        return int(digits) >= 60 or is_listed or span.precedes_pattern(r"(?:[-–/]| and )\d0s")

    def read(self, span: Span) -> str:
        digits = span["digits"]
        words = read_in_pairs(digits) if len(digits) == 4 else spell(int(digits), "en")
        return _plural(words.removeprefix("one "))


class AgeGroup(SpanClass):
    """The under-12s."""

    languages = ("en",)
    pattern = r"(?P<age>\d\d?) s \b"

    def fits(self, span: Span) -> bool:
        is_noun = span.follows_pattern(r"-|(?:\b(?:[Tt]he|for|all) |^|[.;,] )\w+ ")
        return is_noun and span.directly_follows_cue("ages")

    def read(self, span: Span) -> str:
        return _plural(spell(int(span["age"]), "en"))


def _plural(words: str) -> str:
    return re.sub("y$", "ie", words) + ("es" if words.endswith("x") else "s")


class ShortYear(Numeric):
    """The summer of '03."""

    languages = ("en",)
    pattern = rf"(?<![^ ]) ['’‘] (?P<year>\d\d) {END} (?![\w'’%])"

    def fits(self, span: Span) -> bool:
        return not span.precedes_pattern(r"[^'’.]*\w['’](?!\w)")  # That mark would open a quotation.

    def read(self, span: Span) -> str:
        return read_year(span["year"], span.lexicon)


class Season(Numeric):
    """2023/2024, 2023/24 or 1988-89, and after a cue such as 赛季, 2007-08 or 09-10."""

    pattern = rf"""
        (?P<year> {YEAR} | \d\d ) (?: (?P<dash>[-–]) | / | [ ]/[ ] ) (?P<next> {YEAR} | \d\d ) {END} (?!-\d)
    """

    def fits(self, span: Span) -> bool:
        year, following = span["year"], span["next"]
        years_between = (int(following) - int(year)) % 10 ** len(following)
        if len(following) == 4:
            return 0 < years_between <= 10 and not (span["dash"] or span.directly_follows_cue("law"))
        may_be_a_date = len(year) == 2 or int(following) <= 12
        has_cue = span.lexicon.contains(span.after[:8].lower(), "season")
        return years_between == 1 and (has_cue or not may_be_a_date)

    def read(self, span: Span) -> str:
        return span.lexicon["season"].format(
            *(read_year(span[end], span.lexicon) for end in ("year", "next"))
        )


class EnglishYear(Numeric):
    """1999, 2024/25 or 1960-80. A count, as in "1500 boxes", is left to be an amount."""

    languages = ("en",)
    pattern = rf"(?P<year> {YEAR} (?<!1000) ) (?: [-–/] (?P<next>\d\d) (?![-/]) )? {END}"

    def fits(self, span: Span) -> bool:
        starts_a_measured_range = span.precedes_pattern(r"[-–]\d{3,4} ?(?:%|[kmc][gml]\b|kcal|rpm|[WVm]\b)")
        if has_unit(span) or starts_a_measured_range or span.follows_pattern("[A-Za-z](?<!FY)"):
            return False
        word_before = re.search(r"(\w*)\.? ?\Z", span.before)
        assert word_before
        if span.precedes_cue("plural") and span.directly_follows_cue("amount"):
            return False
        is_dated = is_calendar_name(word_before[1], span.lexicon)
        if span.lexicon.starts_with(REST_OF_RANGE.sub("", span.after).lstrip(" "), "money"):
            is_label = span.follows_pattern(r"\(|\b(?!It|That)[A-Z]\w+['’]s ")  # China's 2015 yuan reform
            return is_dated or is_label or span.directly_follows_cue("money_of_a_year")
        has_cue = span.directly_follows_cue("year") or is_dated
        if span["year"].startswith("10"):
            return has_cue and not span.precedes_a_plural
        # A count of this size is seldom written without its comma.
        is_recent = int(span["year"]) in RECENT_YEARS and not span.directly_follows_cue("amount")
        return has_cue or not (span.is_in_arithmetic or (span.precedes_a_plural and not is_recent))

    def read(self, span: Span) -> str:
        words = read_year(span["year"], span.lexicon)
        return f"{words} to {read_year(span['next'], span.lexicon)}" if span["next"] else words


class ChineseYear(Numeric):
    """2027年, both ends of 2024-2025学年 or (1927-1994), and the 95 of 95后. All go digit by digit."""

    languages = ("zh",)
    pattern = rf"""
          (?: {YEAR} | (?<=公元)\d{{3,4}} | (?<=公元前)\d{{3,4}} )
          (?= (?: [-–—~/到至、和及与或] \d{{2,4}} ){{0,9}}
              (?: [学财]?年 | (?<!1\d00)[ ]年 | 赛季 | 届 | 款 | 版 | 级 | Q\d ) )
        | (?<=\d{{4}}[-–/]) \d\d (?= 赛季 | [学财]年 | 年度 )
        | (?<=[(（，,]) {YEAR} (?= [-–—~] {YEAR} [)）] )
        | (?<=[(（，,]\d{{4}}[-–—~]) {YEAR} (?=[)）])
        | (?<=[，,]于) {YEAR} (?![\d.,])
        | (?P<decade> (?:1[89]|20)\d0 ) s {WORD_END}
        | (?P<short> [6-9]\d ) (?=年)
        | (?P<generation> [05-9][05] | 10 ) (?=后)
        | (?P<bare> \d{{3,4}} ) (?! \d | [.:/]\d | ,\d{{3}}(?!\d) )
    """

    def fits(self, span: Span) -> bool:
        after_the_word_year = span.after.lstrip(" ")[1:]
        is_duration = span.lexicon.starts_with(after_the_word_year, "duration_after")
        if span["generation"]:
            return not span.directly_follows_cue("not_generation") or span.follows_pattern("作为")
        if span["short"]:
            has_month = span.precedes_pattern(r"年\d\d?月")
            has_cue = has_month or span.lexicon.starts_with(after_the_word_year, "year_after")
            is_round_length = span[0].endswith("0") and span.precedes_pattern("年的")
            return has_cue and not (is_duration or is_round_length or span.directly_follows_cue("not_year"))
        if span["bare"]:
            return self._needs_no_cue(span)
        return not (is_duration and span[0].endswith("00"))

    def _needs_no_cue(self, span: Span) -> bool:
        """A number that could be a modern year is one, unless it is round or something makes it an amount."""
        if span.follows_pattern(rf"公元前?\d{{3,4}}年?{LINK}"):
            return span.precedes_pattern("年")
        if int(span[0]) not in MODERN_YEARS or has_unit(span) or span.follows_pattern("[A-Za-z]"):
            return False
        is_cited = span.follows_pattern(r"\D[，,] ?") and span.precedes_pattern("[)）；;]")
        if span.is_bracketed or is_cited:
            return True
        if span.follows_pattern(rf"\d{LINK}") or span.precedes_pattern(rf"{LINK}\d{{3}}"):
            is_last = span.follows_pattern(rf"(?:{LIKELY_YEAR}|2000){LINK}") and span[0] != "1900"
            return is_last or span.precedes_pattern(rf"{LINK}(?:{LIKELY_YEAR}|2000(?!\d))(?![元人个])")
        is_amount = span.is_in_arithmetic or span.follows_cue("amount", "price") or span[0].endswith("00")
        is_listed = span.follows_pattern(rf"(?<!\d)(?!{LIKELY_YEAR})\d{{3,}}[、,， x×*]+")
        may_count = (
            span.precedes_pattern("(?![的至到和])[\u4e00-\u9fff]") and int(span[0]) not in RECENT_YEARS
        )
        return not (is_amount or is_listed or may_count or span.precedes_pattern(r" ?[xX×*] ?\d"))

    def read(self, span: Span) -> str:
        return read_digits(span["decade"] or span[0], span.lexicon) + ("年代" if span["decade"] else "")
