"""Makes an Arabic number and its noun agree: the number in gender, and the noun in number."""

import re
from functools import cache
from itertools import takewhile

from ..lexicon import Lexicon, any_of
from .number_words import spell
from .span import END, Numeric, Span

# From three to ten, a number drops its feminine ending before a feminine noun.
BEFORE_FEMININE = {
    "واحد": "إحدى",
    "أحد": "إحدى",
    "اثنان": "اثنتان",
    "اثنا": "اثنتا",
    "ثمانية": "ثماني",
    "عشر": "عشرة",
}
# A word with "the", "and" or a preposition joined to it is not what is counted.
FEMININE_NOUN = re.compile("(?!ال|[وبل]).+(?:ة|ات)")
ADJECTIVE = re.compile(".{3,}ية?|مربع|مكعب")
ACCUSATIVE = "ًا"


class CountedNoun(Numeric):
    """15 دقيقة or 5 دولار. A noun that the lexicon lacks stays as typed, and its ending tells its gender."""

    languages = ("ar",)

    def form(self, lexicon: Lexicon) -> str:
        measures = any_of([*lexicon.table("units"), *lexicon.table("scales")])
        return rf"""
            (?P<number> [1-9]\d{{0,2}} (?:,\d{{3}}){{1,3}} | [1-9]\d{{0,6}} ) {END}
            [ ] (?! {measures} \b ) (?P<noun> [\u0621-\u0652]{{2,20}}+ ) (?![.]\w)
            (?: [ ] (?!ال|حوالي) [\u0621-\u064a]{{3,20}} ي (?![\u0621-\u0652]) )?  # an adjective
        """

    def fits(self, span: Span) -> bool:
        is_noun = span["noun"] in _singulars(span.lexicon) or FEMININE_NOUN.fullmatch(span["noun"])
        is_excepted = span.directly_follows_cue("not_counting") or span.follows_pattern("[-–] ?")
        return bool(is_noun) and not is_excepted

    def read(self, span: Span) -> str:
        return count_noun(int(span["number"].replace(",", "")), span[0].partition(" ")[2], span.lexicon)


def count_scale(number: int, name: str, lexicon: Lexicon) -> str:
    """Returns so many thousands or millions, in the form that they have before a noun."""
    words = count_noun(number, name, lexicon)
    return name if number == 1 else words.removesuffix("ن" if number == 2 else ACCUSATIVE)


def count_noun(number: int, name: str, lexicon: Lexicon) -> str:
    """Returns so many of a thing. Its name is a noun, perhaps with adjectives, as in دينار كويتي."""
    noun, *rest = name.split()
    singular = _singulars(lexicon).get(noun, noun)
    is_feminine = singular.endswith(("ة", "ات")) or lexicon.is_word(singular, "feminine")
    plural = lexicon.table("plurals").get(singular)
    words = [noun, *takewhile(ADJECTIVE.fullmatch, rest)]
    rest = rest[len(words) - 1 :]
    if number == 1:
        return lexicon.join(*words, "واحدة" if is_feminine else "واحد", *rest)
    if plural and number == 2:
        return lexicon.join(*(re.sub("ة$", "ت", word) + "ان" for word in [singular, *words[1:]]), *rest)
    if plural and 3 <= number % 100 <= 10:
        words = [plural, *(word.removesuffix("ة") + "ة" for word in words[1:])]
    elif plural and noun in (plural, singular):
        ending = ACCUSATIVE if number % 100 > 10 and not is_feminine else ""
        words = [word + ending for word in [singular, *words[1:]]]
    return lexicon.join(_spell(number, is_feminine), *words, *rest)


def _spell(number: int, is_feminine: bool) -> str:
    words = re.sub("(?<=مائتا)ن$", "", spell(number, "ar"))  # A dual loses its last letter before a noun.
    if not is_feminine or not number % 100:
        return words
    last = spell(number % 100, "ar")
    feminine = " ".join(BEFORE_FEMININE.get(word, word.removesuffix("ة")) for word in last.split())
    return words.removesuffix(last) + feminine


@cache
def _singulars(lexicon: Lexicon) -> dict[str, str]:
    """Returns the singular of each form of the lexicon's nouns."""
    return {
        form: singular
        for singular, plural in lexicon.table("plurals").items()
        for form in (singular, plural, singular + "ا", singular + ACCUSATIVE, singular + ACCUSATIVE[::-1])
    }
