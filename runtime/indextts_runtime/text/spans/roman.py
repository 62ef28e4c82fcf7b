"""Roman numerals. Their letters are also words and initials, so each needs a cue."""

import re
from itertools import pairwise

from .fractions import spanish_ordinal
from .number_words import spanish_noun, spell
from .span import Numeric, Span
from .units import WORD_END

VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
NUMERAL = "(?=[MDCLXVI]) M{0,3} (?:C[MD]|D?C{0,3}) (?:X[CL]|L?X{0,3}) (?:I[XV]|V?I{0,3}) (?<=[MDCLXVI])"
LAST_SPANISH_ORDINAL = 10  # Alfonso X is "décimo", and Alfonso XIII is "trece".


class RomanNumeral(Numeric):
    pattern = rf"(?i:{NUMERAL}) {WORD_END} (?!\d|['’](?!s\b))"

    def fits(self, span: Span) -> bool:
        letters = span[0]
        if not letters.isupper():  # Spanish sets its centuries in small capitals.
            has_cue = bool(re.search(r"(?i)\b(?:siglos?|año) $", span.before))
            return has_cue and letters.islower() and span.language == "es"
        may_be_an_initial = span.precedes_pattern(r"\.[A-Z]|\. [A-Z]\.|-[a-zA-Z]{3}")
        if len(letters) == 1 and (letters not in "IVX" or may_be_an_initial):
            return False
        is_name = span.follows_pattern(r"[A-Z][a-zé]+\.? |[A-Z]{3} ")
        if letters == "I" and span.language == "en":
            # It is a numeral only after a capital, and not where a verb or an adverb follows the pronoun.
            is_pronoun = span.precedes_pattern(r" (?!(?:of|and|in|is|to|through|or|has|trial|study)\b)[a-z]")
            is_inside_sentence = re.search(r"[a-z,] [A-Z]\w+ $", span.before)
            is_numbered = is_inside_sentence and span.directly_follows_cue("numbered")
            if not is_name or (is_pronoun and not is_numbered and not self._is_ruler(span, needs_title=True)):
                return False
        is_word = span.lexicon.is_word(letters.lower(), "not_numeral")
        if span.follows_cue("numbered"):
            return True
        if span.precedes_cue("numbered_after") or self._is_ruler(span):
            return bool(span.lexicon.space) or not is_word
        if is_word:
            return False
        if span.joined_to(RomanNumeral, by=r" ?(?:[-–,、]|and|or|to|y|al?) ?(?:el )?"):
            return True
        is_heading = re.search(r"(?:^|\n)$", span.before) and span.precedes_pattern(r"\.(?:\s|$)|\s*$")
        is_name = is_name or (span.language == "es" and span.follows_pattern(r"\b(?i:el|la|del) "))
        is_small = len(letters) > 1 and set(letters) <= set("IVX")
        return is_small and bool(is_heading or is_name or len(letters) > 2 or letters == "II")

    def read(self, span: Span) -> str:
        values = [VALUES[letter] for letter in span[0].upper()]
        number = sum(-value if value < after else value for value, after in pairwise([*values, 0]))
        if span.language == "en" and self._is_ruler(span):
            return f"the {spell(number, 'en', 'ordinal')}"
        if span.language == "es" and self._is_ruler(span) and number <= LAST_SPANISH_ORDINAL:
            return spanish_ordinal(number, is_feminine=span.before.endswith(("Isabel ", "a ")))
        has_article = re.search(r"(?i)\b(?:el|la|del|al|su|los|las) $", span.before)
        if span.language == "es" and has_article and not span.follows_cue("numbered"):
            noun, gender = spanish_noun(span.after, span.lexicon)
            if noun:
                return re.sub("(?<=primer|tercer)o$", "", spanish_ordinal(number, gender == "feminine"))
        return spell(number, span.language)

    def _is_ruler(self, span: Span, needs_title: bool = False) -> bool:
        title = re.search(r"(\w+) [A-Z]\w+ $", span.before)
        if title and span.lexicon.ends_with(title[1].lower(), "ruler_title"):
            return True
        is_past = span.precedes_pattern(r" (?:was|had|\w+ed)\b")
        return span.directly_follows_cue("ruler") and bool(is_past or not needs_title)
