"""Fractions, ordinals, and the other numbers that have a slash between them."""

import re

from ..lexicon import Lexicon
from .amounts import MINUS
from .number_words import number_pattern, read_number, spanish_noun, spell
from .span import END, Numeric, Span, SpanClass
from .units import PLURAL, WORD_END, unit_pattern, unit_template

SPANISH_ENDINGS = r"\.?(?: º(?![CF]) | ª | er\b | (?:[rdtmvn]|er)[oa]s?\b )"


class NumberPair(SpanClass):
    """A rating of 4.5/5, a blood pressure of 120/80, or odds of 150/1."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"(?P<a>{number_pattern(lexicon)}) / (?P<b>\d{{1,3}}) {END} (?: [ ]? (?P<unit>mmHg) )?"

    def fits(self, span: Span) -> bool:
        return bool(self._template(span))

    def read(self, span: Span) -> str:
        words = self._template(span).format(*(read_number(span[side], span.lexicon) for side in "ab"))
        return unit_template("mmHg", PLURAL, span.lexicon).format(words) if span["unit"] else words

    def _template(self, span: Span) -> str:
        lexicon = span.lexicon
        if span["unit"] or (span.is_near_cue("pressure") and len(span["a"]) > 1):
            return lexicon["fraction"] if lexicon.space else "{}, {}"
        if span.precedes_cue("fraction_after"):
            return ""
        is_rated = span.is_near_cue("rating") or not span["a"].isdigit() or span["a"] == span["b"]
        if is_rated and span["b"] in ("5", "10", "100"):
            return lexicon["out of"]
        return lexicon.join("{}", lexicon["ratio"], "{}") if span.is_near_cue("odds") else ""


class Fraction(Numeric):
    """3/4, 1 1/2 lbs, 1-1/2 cups or 2/3rds."""

    def form(self, lexicon: Lexicon) -> str:
        mark = r"\." if lexicon.code == "es" else ","
        return rf"""
            (?P<minus>{MINUS})? (?: (?P<whole>[1-9]\d{{0,2}}) (?P<link>[ -]) )?
            (?P<above>[1-9]\d{{0,5}}) (?: / | [ ]/[ ] )
            (?P<below> [1-9]\d{{0,2}} (?:{mark}000){{1,3}} | [1-9]\d{{0,11}} ) {END}
            (?: (?i:st|nd|rd|th) s? \b | [ ]? (?P<unit>{unit_pattern(lexicon, "units")}) )?
        """

    def fits(self, span: Span) -> bool:
        above, below = _terms(span)
        is_in_a_name = span.directly_follows_cue("law") or span.follows_pattern("[A-Za-z/]")
        if is_in_a_name or span.precedes_cue("pair_after"):
            return False
        if span["link"] == "-" and not above < below <= 64:
            return False
        is_pair = above == below or above > below > 9
        return not is_pair or (not span.lexicon.space and above != below and above < 100)

    def read(self, span: Span) -> str:
        lexicon = span.lexicon
        is_plural = span["whole"] and span.language != "es"
        template = unit_template(span["unit"], PLURAL if is_plural else 1, lexicon) if span["unit"] else "{}"
        following = template.removeprefix("{}") + span.after
        words = _read_fraction(*_terms(span), span, following)
        if span["whole"] and span["unit"] and span.language == "es":  # Spanish says "un metro y medio".
            whole, template = span.read_text(f"{span['whole']} {span['unit']}"), "{}"
            words = lexicon["mixed fraction"].format(whole, words.removesuffix(" de"))
        elif span["whole"]:
            whole = read_number(span["whole"], lexicon, following)
            words = lexicon["mixed fraction"].format(re.sub("^un$", "uno", whole), words)
        words = template.format(words) if "{}" in template else lexicon.join(words, template)
        return lexicon["-{}"].format(words) if span["minus"] else words


def _terms(span: Span) -> tuple[int, int]:
    return int(span["above"]), int(re.sub(r"\D", "", span["below"]))


def _read_fraction(above: int, below: int, span: Span, following: str) -> str:
    lexicon, language = span.lexicon, span.language
    names = _denominator(below, lexicon)
    if not names:
        return lexicon["fraction"].format(spell(above, language), spell(below, language))
    if language == "ar":
        return names[0] if above == 1 else names[2] if above == 2 else f"{spell(above, 'ar')} {names[1]}"
    name = names[0] if above == 1 else names[1]
    if language == "en":
        count = "a" if span["whole"] and (above, below) == (1, 2) else spell(above, "en")
        return f"{count} {name}".replace("-", " ")
    noun, gender = spanish_noun(following, lexicon)
    if (above, below) == (1, 2) and (noun or span["whole"]):
        return "media" if gender == "feminine" else "medio"
    needs_link = span["unit"] or (noun and span.precedes_cue("fraction_after"))
    return f"{spell(above, 'es', 'cardinal-masculine')} {name}" + (" de" if needs_link else "")


def _denominator(below: int, lexicon: Lexicon) -> list[str]:
    """Returns the singular and the plural of a denominator's name, if it has one in common use."""
    if names := lexicon.table("denominators").get(str(below)):
        return list(names)
    is_round = re.fullmatch("[1-9]0{2,}", str(below))
    if lexicon.code not in ("en", "es") or below == 1 or (below > 100 and not is_round):
        return []
    if lexicon.code == "en":
        name = spell(below, "en", "ordinal").removeprefix("one ")
    elif below <= 10 or is_round:
        name = spell(below, "es", "ordinal-masculine").removeprefix("un ")
    else:
        cardinal = spell(below, "es").replace(" y ", "i").translate(str.maketrans("óé", "oe"))
        name = re.sub("(?:(?<=un)o|a)$", "", cardinal) + "avo"
    return [name, name + "s"]


class EnglishOrdinal(Numeric):
    languages = ("en",)
    pattern = r"(?P<number> [1-9]\d{0,2} (?:,\d{3}){1,3} | \d{1,9} ) (?i:st|nd|rd|th) \b"

    def read(self, span: Span) -> str:
        return spell(int(span["number"].replace(",", "")), "en", "ordinal")


class SpanishOrdinal(Numeric):
    """1.º, 2ª, 3er or 2da. Before a masculine noun, "primero" and "tercero" lose their o."""

    languages = ("es",)
    pattern = rf"""
        (?P<number> [1-9]\d{{0,2}}[. ]\d{{3}} | [1-9]\d{{0,3}} )
        (?P<ending> {SPANISH_ENDINGS} | \.° | °(?=[ ][a-z]) ) {WORD_END}
    """

    def fits(self, span: Span) -> bool:
        is_temperature = span.is_near_cue("temperature") or span.before.endswith("-")
        is_degrees = is_temperature and span["ending"] in ("º", "°")
        return not is_degrees and (span["ending"] != "°" or len(span["number"]) == 1)

    def read(self, span: Span) -> str:
        ending = span["ending"]
        is_feminine = ending.rstrip("s").endswith(("a", "ª"))
        words = spanish_ordinal(int(re.sub(r"\D", "", span["number"])), is_feminine)
        if ending.endswith("s"):
            return words + "s"
        noun, _ = spanish_noun(span.after, span.lexicon)
        is_floor = span.precedes_pattern(r" (?:[A-Z]\b|izq|dcha|der)")
        is_shortened = ending.endswith("er") or (noun and not is_floor)
        return re.sub("(?<=primer|tercer)o$", "", words) if is_shortened else words


def spanish_ordinal(number: int, is_feminine: bool) -> str:
    return spell(number, "es", "ordinal-feminine" if is_feminine else "ordinal-masculine")
