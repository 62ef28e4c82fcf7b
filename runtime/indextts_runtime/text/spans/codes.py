"""Numbers that name something, and count nothing: telephone numbers, codes, models, versions and labels."""

import re

from ..lexicon import Lexicon, any_of
from .addresses import read_parts
from .amounts import PICTURE_HEIGHTS
from .dates import RECENT_YEARS, YEAR
from .number_words import read_code, read_digits, read_in_pairs, read_number, spell
from .span import END, Span, SpanClass
from .units import has_unit


class Telephone(SpanClass):
    """A number whose form alone shows that it is dialled, or is some other serial number."""

    pattern = rf"""
          (?<![\w+]) \+\d{{1,3}} (?:[ -]?\(\d{{1,4}}\))? (?:[ .-]?\d){{7,14}} (?!\d)    # +44 20 7946 0958
        | [(（]\d{{2,4}}[)）] [ -]? \d{{3,4}} [ -]? \d{{4}} (?!\d)                      # (555) 555-0100
        | (?: \d{{1,12}}+ (?:-\d{{1,12}}+){{2,8}}                                       # 1-800-555-0100
            | 0\d{{1,4}} (?: (?:[ ]\d{{2,4}}){{2,4}} | [- ]\d{{4,8}} )                  # 010-55550100
            | \d{{3}} - (?![1-9]\d00) \d{{4}}                                           # 555-0100
            | (?! {YEAR}-{YEAR} | \d\d00 ) \d{{4}} - (?!\d\d00) \d{{4}}                 # 2345-6789
            | \d{{3,4}} (?:[ ]\d{{4}}){{2,3}} | \d{{3}} [ .] \d{{3}} [ .] \d{{4}}       # 138 1234 5678
            | 97[89] - \d{{10}}                                                         # an ISBN
            | [01]-8\d\d (?=-[A-Za-z])                                                  # 1-800-FLOWERS
            | (?P<mobile> 1[3-9]\d{{9}} )
            | (?P<spanish> [6-9]\d\d (?: (?:[ ]\d{{3}}){{2}} | (?:[ ]\d\d){{3}} )
                         | [89]\d [ ]\d{{3}} (?:[ ]\d\d){{2}} )
          ) {END}
        | \d{{0,6}} (?: (?:\*{{3,12}} | [xX•]{{4,12}}) [ -]? ){{1,3}} \d{{2,6}} {END}   # 138****5678
    """

    def fits(self, span: Span) -> bool:
        if span["mobile"] or span["spanish"]:
            if span.language != ("zh" if span["mobile"] else "es"):
                return False
            is_round = span[0].endswith(("00000", " 000"))
            is_counted = has_unit(span) or span.precedes_cue("counted") or span.follows_pattern("第")
            return span.follows_cue("telephone") or not (is_round or is_counted)
        return not (re.fullmatch(r"\d{3,4}-\d{4}|\d\d?(?:-\d\d?)+", span[0]) and has_unit(span))

    def read(self, span: Span) -> str:
        plus = span.lexicon.spaced("+") if span[0].startswith("+") else ""
        return plus + read_code(span[0], span.lexicon)


class Code(SpanClass):
    """Digits that a cue, such as "code" or "call", shows to be read one by one."""

    pattern = rf"\d{{1,24}} (?: [ -] \d{{2,8}} (?![\d:/]) ){{0,5}} {END}"

    def fits(self, span: Span) -> bool:
        digits = sum(map(str.isdigit, span[0]))
        if digits < 3 or (span.directly_follows_cue("model") and digits < 5) or span.follows_pattern("第"):
            return False
        if span.is_bracketed and re.fullmatch(YEAR, span[0]):
            return False
        if span.precedes_cue("code_after") and (digits > 3 or span.language != "en"):
            return not span[0].endswith("00") or digits > 4
        if span.lexicon.is_word(span[0], "emergency_number") and span.precedes_cue("emergency"):
            return True
        if has_unit(span) or (span.precedes_a_plural and digits < 5):
            return False
        return span.follows_cue("code", "telephone") or self._is_known_kind(span, digits)

    def _is_known_kind(self, span: Span, digits: int) -> bool:
        lexicon = span.lexicon
        states = (name for pair in lexicon.table("states").items() for name in pair)
        is_zip_code = digits in (5, 9) and span.follows_pattern(rf"\b{any_of(states)},? ")
        is_share_code = len(span[0]) == digits == 6 and span.is_bracketed
        is_binary = re.fullmatch("[01]+1[01]*|110+", span[0]) and span.is_near_cue("binary")
        is_quoted = span.follows_pattern("[\"“']") and span.precedes_pattern("[\"”']")
        is_dialled = span.follows_pattern(" on ") and lexicon.contains(span.before.lower(), "dialling")
        return (
            is_zip_code
            or (is_dialled and not re.fullmatch(rf"{YEAR}|\d+00", span[0]))  # Call the police on 101.
            or (is_quoted and digits > 4 and span.is_near_cue("code"))
            or bool(is_binary)
            or span.follows_pattern(r"\d-[A-Z]{3,7} \(")  # 1-800-555-TALK (8255)
            or is_share_code
            or (digits > 4 and span.follows_pattern("#"))
            or (lexicon.is_word(span[0], "named_number") and not span.follows_cue("amount"))
            or (lexicon.is_word(span[0], "emergency_number") and span.directly_follows_cue("dialling"))
            or span.joined_to(Code, by=" ?(?:[、/或和]|or|o) ?")
        )

    def read(self, span: Span) -> str:
        return read_code(span[0], span.lexicon)


class Standard(SpanClass):
    """The number and year of GB/T 1.1—2020. In scanned text, the dash is often the character 一."""

    languages = ("zh",)
    pattern = rf"""
        (?P<number>\d{{1,6}}) (?P<part>\.\d{{1,3}})? (?: [ ]?[-–—一:][ ]? (?P<year>{YEAR}) (?!\d) | {END} )
    """

    def fits(self, span: Span) -> bool:
        body = r"(?<![A-Za-z\d])(?<!\d )(?:GB(?:/ ?\w{1,2})?|[A-Z]{2}/[TZ]|IEC) ?"
        return span.follows_pattern(body) or bool(span["year"] and span.follows_pattern("ISO ?"))

    def read(self, span: Span) -> str:
        number = _read_name(span["number"], span.lexicon) + read_number(span["part"], span.lexicon)
        return number + (span["year"] and span.lexicon["dash"] + read_digits(span["year"], span.lexicon))


class Hexadecimal(SpanClass):
    """#1a73e8 or 0x1F."""

    pattern = r"(?: \# (?=\d*[a-fA-F]) [0-9a-fA-F]{6} | 0x [0-9a-fA-F]{1,16} ) (?![A-Za-z0-9])"

    def read(self, span: Span) -> str:
        return read_parts(" ".join(span[0].upper()), span.lexicon)


class Label(SpanClass):
    """The 3-2 of a figure, the 6-502 of a flat, or a formation such as 4-4-2."""

    pattern = rf"\d{{1,4}} (?:-\d{{1,4}}){{1,3}} {END} (?!-\d)"

    def fits(self, span: Span) -> bool:
        groups = span[0].split("-")
        if span.is_in_arithmetic or sum(map(len, groups)) > 7 or span.follows_cue("threshold"):
            return False
        if span.precedes_cue("label_after"):
            return True
        is_address = span.lexicon.contains(span.before[-12:], "address") and not span.is_near_cue("score")
        is_short_series = len(groups) > 2 and max(map(len, groups)) <= 2
        # No range falls from hundreds to units, or from thousands to tens unless they are years.
        lengths = [len(group) for group in groups]
        falls_far = (lengths == [3, 1] and not span.is_near_cue("cricket")) or (
            lengths == [4, 2] and not re.fullmatch(YEAR, groups[0])
        )
        falls_far |= lengths == [3, 2] and span.language == "zh" and not span.is_near_cue("score")
        is_label = span.follows_cue("label") or is_address or is_short_series or falls_far
        return is_label and not has_unit(span)

    def read(self, span: Span) -> str:
        is_series = span[0].count("-") > 1 and span.lexicon.space and not span.follows_cue("label")
        link = ", " if is_series else span.lexicon.spaced("dash")
        return link.join(_read_name(group, span.lexicon) for group in span[0].split("-"))


class DottedNumber(SpanClass):
    """A version or a network address. Only a part from 10 to 99 is read as a number."""

    pattern = r"\d++ (?: \. (?: \d++ | x (?![A-Za-z\d]) ) )++"

    def fits(self, span: Span) -> bool:
        if span[0].count(".") == 1 and not span[0].endswith("x"):
            is_version = span.directly_follows_cue("version") and not has_unit(span)
            return is_version and bool(re.search(r"\.[1-9]\d$", span[0]))
        is_grouped = bool(re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3}){1,4}", span[0]))
        return not (is_grouped and span.language in ("es", "ar")) or span.follows_pattern("[A-Za-z]")

    def read(self, span: Span) -> str:
        lexicon = span.lexicon
        parts = [
            spell(int(part), span.language) if re.fullmatch(r"[1-9]\d", part) else read_parts(part, lexicon)
            for part in span[0].split(".")
        ]
        mark = lexicon["point"] if len(parts) == 2 else lexicon.table("marks")["."]
        return f"{lexicon.space}{mark}{lexicon.space}".join(parts)


class ModelName(SpanClass):
    """The number in a name, such as A320, COVID-19, Boeing 737 or Room 204."""

    pattern = r"\d++ (?P<decimals>\.\d++)? (?![,]\d{3}\b)"

    def fits(self, span: Span) -> bool:
        touches_a_span = span.previous is not None and span.previous.match.end() == span.match.start()
        if span.follows_pattern(r"[A-Za-z]_?(?<!FY)|(?:[A-Z]|\b[a-z])-") and not touches_a_span:
            return True
        is_resolution = span[0] in PICTURE_HEIGHTS and span.precedes_pattern("[pP](?![A-Za-z])")
        if is_resolution or span.joined_to(ModelName, by="[A-Za-z]{0,3}-"):
            return True
        has_prefix = span.follows_pattern(r"\b[A-Z]{2} ") and span.is_near_cue("model")
        return (has_prefix or span.directly_follows_cue("model")) and not has_unit(span)

    def read(self, span: Span) -> str:
        lexicon = span.lexicon
        if span["decimals"]:
            return read_number(span[0], lexicon)
        before_the_name = re.sub(r"[A-Za-z0-9-]+\Z", "", span.before)
        is_code = any(lexicon.ends_with(lead, "code") for lead in lexicon.leads(before_the_name))
        return read_code(span[0], lexicon) if is_code and len(span[0]) > 2 else _read_name(span[0], lexicon)


class HouseNumber(SpanClass):
    """The 1428 of 1428 N Elm St."""

    languages = ("en",)

    def form(self, lexicon: Lexicon) -> str:
        streets = any_of(name for pair in lexicon.table("streets").items() for name in pair)
        return rf"""
            (?: (?P<number> [1-9]\d{{0,4}} ) | (?=[NSEW]) )
            (?: (?(number)[ ]) (?P<side>{any_of(lexicon.table("compass"))}) \.? )?
            (?= (?: [ ] (?:[A-Z][a-z]+|\d+(?:st|nd|rd|th)) ){{1,3}} [ ] (?i:{streets}|Way) \b )
        """

    def fits(self, span: Span) -> bool:
        return bool(span["number"]) or span.precedes_pattern(r" \d")  # In "W. Hall Rd." it may be an initial.

    def read(self, span: Span) -> str:
        side = span.lexicon.table("compass").get(span["side"], "")
        return span.lexicon.join(span["number"] and _read_name(span["number"], span.lexicon), side)


def _read_name(digits: str, lexicon: Lexicon) -> str:
    """Reads a number as a name. A short or round one sounds as an amount does."""
    if digits.startswith("0") or len(digits) > 4:
        return read_code(digits, lexicon)
    if len(digits) <= 2 or digits.endswith("00") or lexicon.code not in ("en", "zh"):
        return spell(int(digits), lexicon.code)
    if lexicon.code == "en":
        return read_in_pairs(digits)
    return read_digits(digits, lexicon) if int(digits) in RECENT_YEARS else read_code(digits, lexicon)
