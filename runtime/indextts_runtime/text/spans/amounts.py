"""Amounts: numbers with their sign, currency, scale, unit and rate. Any digits that are left are one too."""

import re

from ..lexicon import LETTER, Lexicon, any_of
from .amount_reader import AmountReader
from .number_words import number_pattern, read_number, spell
from .span import END, Numeric, Span, SpanClass
from .units import WORD_END, currency_name, currency_pattern, unit_pattern

MINUS = rf"(?: (?<![{LETTER}0-9%°)-]) [-−] | (?<![^ (]) – )"  # This is a minus sign that is no hyphen.
NEVER = "(?!)"
PICTURE_HEIGHTS = ("720", "1080", "1440", "2160")


class Amount(Numeric):
    """With `doubtful`, it takes the letters that need a cue to be a scale or a unit, as in 12m or 5 A."""

    def __init__(self, doubtful: bool) -> None:
        self._doubtful = doubtful

    def form(self, lexicon: Lexicon) -> str:
        number, currency = number_pattern(lexicon), currency_pattern(lexicon)
        scale = f"(?:{any_of(lexicon.table('scales'))}{WORD_END})"
        letter = rf"(?:{any_of(lexicon.table('scale_letters'))}(?![{LETTER}\d^]))"
        unit = unit_pattern(lexicon, "units")
        doubt = "" if self._doubtful else NEVER
        return rf"""
            (?P<minus> {MINUS} )?
            (?: (?P<before>{currency}) [ ]? (?P<debt>-)? | (?P<percent_first> (?<!\d) % (?=\d) ) )?
            # The two ends of a range share a currency and a scale, as in $2-3 million.
            # In Chinese and Japanese they share a unit too, since part of its name may come first.
            (?: (?P<low>{number}) [ ]? [-–~] [ ]?
                (?(before) (?: (?P=before) (?= {number} [ ]? (?:{scale}|{letter}) ) )? (?! {number} [ ]? % )
                | {NEVER if lexicon.space else ""} (?= {number} [ ]? {unit} ) )
            )?
            (?P<number> {number} )
            (?: [ ]? (?P<scale>{scale})
              | (?(before) [ ]? | {doubt} (?: [ ] (?=[A-Za-z]+[$€£]) )? ) (?P<letter>{letter})
            )?
            (?(before) (?: [ ] (?P<code> USD|CAD|AUD|MXN|NZD|COP|ARS|CLP ) \b )? |
                (?: [ ]? (?P<percent>[%‰])
                  # Inside a sentence, a dot belongs to a unit such as lbs., though never to a metric one.
                  | (?: [ ] | -(?=[a-z]{{2}}) )? (?P<unit>{unit})
                    (?: (?<=[a-z]{{2}}) (?<![kmc][gml]) \. (?=,|[ ][a-z]) )?
                  | {doubt} (?(letter){NEVER}) (?: [ ] | -(?=in\.) )?
                    (?P<cued_unit>{unit_pattern(lexicon, "cued_units")})
                    (?: (?<=-in) \. (?=[ ][a-z]) )?
                  | (?:[ ]de)? [ ]? (?P<after>{currency}) (?![A-Za-z0-9])
                )?
            )
            (?P<per> [ ]? / [ ]? (?P<per_count> 10{{1,3}} [ ]? )?
                (?P<per_unit> {unit_pattern(lexicon, "units", "rate_units")} )
            )?
        """

    def fits(self, span: Span) -> bool:
        if not self._doubtful:
            return True
        return _is_cued_unit(span) if span["cued_unit"] else bool(span["letter"]) and _is_scale_letter(span)

    def read(self, span: Span) -> str:
        return AmountReader(span).read()


def _is_cued_unit(span: Span) -> bool:
    symbol = re.sub(r"\^\d$", "", span["cued_unit"])
    if symbol == "p" and span["number"] in PICTURE_HEIGHTS:
        return False
    if symbol == "in":  # As a word of its own, it is a unit only before a mark or a dimension.
        has_dimension = span.precedes_pattern(r"\.? ?(?:[x×]\b|\)|wide|long|tall|deep|thick)|\.[ ,][a-z]")
        return span.language == "en" and (has_dimension or not span[0].endswith(" in"))
    if span.is_in_arithmetic and not span.follows_pattern("± ?"):
        return False
    is_rate = bool(span["per"]) or span.precedes_pattern("/")
    is_label = span.directly_follows_cue("model", "label")
    return is_rate or (span.is_near_cue(span.lexicon.table("cued_units")[symbol][1]) and not is_label)


def _is_scale_letter(span: Span) -> bool:
    letter = span["letter"]
    if letter in "wW":  # In Chinese it stands for 万, unless it is watts.
        has_cue = letter == "w" or span.precedes_cue("counted") or span.is_near_cue("price")
        return has_cue and not span.is_near_cue("electricity")
    if span["before"] or span["after"] or span["unit"] or span.precedes_cue("counted"):
        return True
    if span.precedes_cue("not_thousands") or not span.lexicon.space:
        return False
    return (letter in "KMB" and span.precedes_a_plural) or (letter == "k" and not span.is_in_arithmetic)


class ScientificNumber(Numeric):
    """1.5e-3."""

    pattern = rf"(?P<number> \d (?:\.\d+)? ) [eE] (?P<sign>[-+−])? (?P<exponent>\d{{1,3}}) {END} (?![A-Za-z])"

    def fits(self, span: Span) -> bool:
        return bool("." in span["number"] or span["sign"] or span[0].startswith("1e"))

    def read(self, span: Span) -> str:
        lexicon, exponent = span.lexicon, spell(int(span["exponent"]), span.language)
        if span["sign"] in ("-", "−"):
            exponent = lexicon["-{}"].format(exponent)
        power = spell(10, span.language) + lexicon["^{}"].format(exponent)
        return lexicon.join(read_number(span["number"], lexicon), lexicon["×"], power)


class FeetAndInches(Numeric):
    """5'11", 12', 27" or 3/8", and the minutes and seconds of an angle."""

    languages = ("en",)
    pattern = r"""
        (?=\d) (?: (?P<feet>\d{1,3}) ['’] (?:[ ](?=\d))? )?
        (?: (?P<inches> \d{1,3} (?: \.\d\d? | (?:[ -]\d\d?)? /\d\d? )? ) (?P<mark>["”]|'')? )?
        (?: [ ]? (?P<side>[NSEW]) \b )? (?![\w'’])
    """

    def fits(self, span: Span) -> bool:
        if span["feet"] and span.follows_pattern("° ?"):
            return True
        if span["side"]:
            return False
        if span["feet"]:
            is_quoted = span.follows_pattern(r"(?<!\w)['‘][^'’]*")
            is_dimension = span.precedes_pattern(" ?[x×] ") or span.follows_pattern("[x×] ")
            return bool(span["inches"]) or ((is_dimension or span.is_near_cue("size")) and not is_quoted)
        is_quoted = span.follows_pattern(r'“[^”]*|(?<![\w.,!?])"[^"]*')
        if span["mark"] == '"' and span.follows_pattern(r'\d" ?(?:[-–]|or|to) ?|\d"? ?[x×] ?'):
            return True
        follows_a_quote = re.search(r'(?<!\d)"', span.before)
        is_lone_mark = span.precedes_pattern(r" [a-zA-Z]| ?[()]|, \d|$") and not follows_a_quote
        return span["mark"] in ('"', "''") and (is_lone_mark or span.is_near_cue("size")) and not is_quoted

    def read(self, span: Span) -> str:
        feet, inches = span["feet"], span["inches"]
        if span.follows_pattern("° ?"):
            side = span.lexicon.table("compass").get(span["side"], "")
            return span.lexicon.join(span.read_text(f"{feet} min" + (inches and f" {inches} sec")), side)
        if feet:  # After feet, the inches need no name.
            return span.read_text(f"{feet} ft {inches}".strip())
        is_singular = re.fullmatch(r"1|\d+/\d+", inches) or span.directly_follows_cue("determiner")
        return span.read_text(inches) + (" inch" if is_singular else " inches")


class ArcMark(SpanClass):
    """The marks of the minutes and seconds of an angle."""

    languages = ("zh",)
    pattern = r"""(?<=\d) (?: (?P<seconds> '' | ["”] ) | ['’] )"""

    def fits(self, span: Span) -> bool:
        return span.follows_pattern(r"° ?[\d.]+(?:['’] ?[\d.]+)?")

    def read(self, span: Span) -> str:
        return span.lexicon["arcsecond" if span["seconds"] else "arcminute"]


class LoneCurrency(SpanClass):
    def form(self, lexicon: Lexicon) -> str:
        return any_of(sign for sign in lexicon.table("currencies") if not re.search(r"[\w./]$", sign))

    def read(self, span: Span) -> str:
        is_sigil = span[0] == "$" and span.precedes_pattern(r"[A-Za-z_][A-Za-z_\d]|[({]")  # $PATH
        return " dollar " if is_sigil else currency_name(span[0], 2, span.lexicon)
