"""Holds the patterns with which `numbers.py` finds dates, times, telephone numbers and the like.

The plain strings are fragments. None holds a bare space, so each means the same inside a verbose pattern.
"""

import re

from .units import CURRENCY, UNIT_OR_SIGN

# These two keep a match from starting or ending inside a longer number, word or amount of money.
START = r"(?<![\dA-Za-z$€£¥₹])(?<!\d[.,:/])"
END = r"(?!\d|[.,:/]\d)"
CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d"
FRACTION = r"(?!(?P<same>\d\d?)/(?P=same)(?!\d))[1-9]\d?/(?:[1-9]\d?|100)"  # 3/4, but not 50/50
MIXED_FRACTION = rf"(?:[1-9]\d?[ ][ ]?)?{FRACTION}"  # 1 1/2 or 1/2


def _verbose(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE)


# The patterns of this first group serve every language.

NUMBER_PHRASE = _verbose(r"""
    (?: [$€£¥] [ ]? )?                                          # a currency sign,
    \d (?: [-–~.,:/$€£¥%]{0,3} \d ){0,30} %?                    # digits and the marks between them,
    (?: [ ]? (?: [A-Za-zÀ-ÿ\u0621-\u064a]{1,30} | [^\W\d] ) )?  # and the word or character that they count
""")
DATE_YEAR_FIRST = _verbose(rf"""
    {START} (?P<year>[12]\d{{3}})
    (?P<mark>[-/.]) (?P<first>\d\d?) (?P=mark) (?P<second>\d\d?) {END}  # 2027-12-25
    (?: T (?=\d) )?                                                     # the T before a time in ISO 8601
""")
DATE_YEAR_LAST = _verbose(rf"""
    {START} (?P<first>\d\d?) (?P<mark>[-/.]) (?P<second>\d\d?)  # 25/12 or 12/25
    (?P=mark) (?P<year>[12]\d{{3}}) {END}                       # /2027
""")
DOTTED_NUMBER = _verbose(rf"""
    (?: {START} (?! \d{{1,3}} (?:\.\d{{3}}){{1,4}} (?!\.?\d) )  # alone, unless it is 1.000.000,
      | (?<=[A-Za-z])                                           # or after a letter, as in v1.2.3
    )
    \d++ (?:\.\d++){{2,}}                                       # three numbers or more, with dots between
""")
TELEPHONE = _verbose(rf"""
      (?<![\w+]) \+\d{{1,3}} (?:[ -]?\(\d{{1,4}}\))?            # a country, perhaps an area in brackets,
      (?:[ -]?\d){{7,14}} (?!\d)                                # and the rest of +44 20 7946 0958
    | [(（]\d{{2,4}}[)）] [ ]? \d{{3,4}} [ -]? \d{{4}} (?!\d)   # (555) 555-0100
    | {START} (?: \d++ (?:-\d++){{2,}}                          # 1-800-555-0100
                | 0\d{{1,3}} - \d{{4,8}}                        # 010-55550100
              ) {END}
    | {START} \d{{3}} - (?![1-9]\d00) \d{{4}} {END}             # 555-0100, but not the range 250-1000
    | {START} (?: \d{{3,4}} (?:[ ]\d{{4}}){{2,3}}               # 138 1234 5678
                | \d{{3}} [ ] \d{{3}} [ ] \d{{4}}               # 555 555 0100
              ) {END}
""")
SPACED_THOUSANDS = _verbose(rf"{START} [1-9]\d{{0,2}} (?:[ ]\d{{3}}){{0,3}} [ ]000 {END}")  # 10 000
MINUS = _verbose(r"""
      (?<=\d) [ ]? [-−] [ ]? (?= [\d.]{1,20} [ ]? [=+×÷] )  # a hyphen in a sum, as in 7 - 2 = 5
    | (?<=\d) [ ]? − [ ]? (?=\d)                            # or a true minus sign between any two numbers
""")
TIMES = _verbose(r"(?<=\d) [ ]? x [ ]? (?=\d) (?<!\b0x)")  # 3 x 4, but not the hexadecimal 0x10
RANGE = _verbose(rf"""
    (?: (?<=[\d%]) (?: [-–—] | [ ][-–][ ] )             # a dash after a number,
      | (?<=\d[日月年点号時]) [-–—]                     # or after a Chinese or Japanese date or hour,
      | (?<=[\d%CF日月年点号时時天分]) [ ]? ~ [ ]?      # or a tilde after a number or its unit,
    )
    (?= -? (?:{CURRENCY})? \d )                         # before another number
""")
ABOUT = _verbose(rf"~ (?= (?:{CURRENCY})? \d )")  # ~7

# The patterns of this group are for English.

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
SHORT_MONTHS = [*(month[:3] for month in MONTHS if month != "May"), "Sept"]
MONTH = "|".join([*MONTHS, *(rf"{month}\b\.?" for month in SHORT_MONTHS)])
DAY = r"(?P<day>0?[1-9]|[12]\d|3[01])(?:st|nd|rd|th)?"
AFTER_DECADE_CUE = "|".join(
    rf"(?<=\b{word}[ ])" for word in ("the", "his", "her", "my", "their", "early", "late")
)

TIME_OF_DAY = _verbose(rf"""
    {START} (?P<time> (?:1[0-2]|0?[1-9]) (?::[0-5]\d)? )    # 5 or 5:30
    [ ]? (?P<half>[AaPp])
    (?: \.[Mm]\b\.? | [Mm]\b | [ ]M\b )                     # the rest of p.m., pm or P M
""")
MONTH_FIRST = _verbose(rf"\b (?P<month>{MONTH}) [ ] {DAY} \b {END} (?!{UNIT_OR_SIGN})")  # Jan. 5
DAY_FIRST = _verbose(rf"""
    (?P<article> \b[Tt]he[ ] )? {START} {DAY} [ ]   # the 4th
    (?:of[ ])? (?P<month>{MONTH}) (?!\w)            # of March
""")
DECADE = _verbose(rf"""
      {START} (?:1[1-9]|20)\d0 ['’]? s\b            # 1990s
    | (?: ['’] | {AFTER_DECADE_CUE} ) [1-9]0s\b     # '90s or her 20s, where the s does not mean seconds
""")
ORDINAL = _verbose(rf"""
    {START} ( [1-9]\d{{0,2}} (?:,\d{{3}}){{0,3}} | \d{{1,9}} )  # a number, with or without commas
    (?:st|nd|rd|th) \b
""")
FRACTION_OR_RATIO = _verbose(rf"{START} {MIXED_FRACTION} {END} | {START} \d\d?:\d\d? {END}")
YEAR = _verbose(rf"{START} (?:1[1-9]|20)\d\d {END} (?!{UNIT_OR_SIGN})")  # 1100 to 2099
BEFORE_YEAR = re.compile(rf"(?i)\b(?:in|since|by|from|until|of|year|the|{MONTH}) $")
PLURAL_NOUN = _verbose(r"""
    [ ] (?! (?:was|is|has|as|its|his|this|plus|sees) \b )   # not a common word that only ends in s,
    (?: [a-z]+s | people | men | women | feet ) \b          # but a plural
""")

# The patterns of this group are for Chinese and Japanese.

CLOCK_RATIO_OR_FRACTION = _verbose(rf"""
    {START}
    (?: {CLOCK} (?::[0-5]\d)?   # 18:30 or 18:30:15
      | \d{{1,3}} : \d{{1,3}}   # 16:9
      | {FRACTION}
    )
    {END}
""")
# These words, such as "dial" and "number", come before digits that are read one by one.
AFTER_SERIAL_CUE = "|".join(
    f"(?<={word}{link})"
    for word in ("拨打", "致电", "电话", "热线", "[证号编密]码", "[编间单]号")
    for link in ("", "[:是为]")
)
