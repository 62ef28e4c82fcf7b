"""Writes abbreviations out, or drops their dots, so that none is taken for the end of a sentence."""

import re

from .traced import Rule, TracedText

# In these tables, each entry is an abbreviation and then its words.
# Titles come before a name, so their dot never ends a sentence.
TITLES = {
    "en": "Mr Mister, Mrs Missus, Ms Miz, Dr Doctor, Prof Professor, St Saint, Mt Mount, Rev Reverend, "
    "Gen General, Capt Captain, Lt Lieutenant, Sgt Sergeant, Col Colonel, Gov Governor, Sen Senator",
    "es": "Sr señor, Sra señora, Srta señorita, Dr doctor, Dra doctora, Prof profesor, Lic licenciado, "
    "Ing ingeniero, Av avenida, Avda avenida, Sta santa",
}
OTHERS = {
    "en": "St Street, Dr Drive, Ave Avenue, Rd Road, Blvd Boulevard, Apt Apartment, Jr Junior, Sr Senior, "
    "Inc Incorporated, Ltd Limited, Corp Corporation, Co Company, Dept Department, etc et cetera, "
    "approx approximately, i.e that is, e.g for example, E.g For example, vs versus, cf compare, Ph.D P H D",
    "es": "Ud usted, Uds ustedes, etc etcétera, aprox aproximadamente, pág página, núm número, tel teléfono, "
    "EE.UU Estados Unidos, p.ej por ejemplo",
}
BEFORE_NUMBERS = {
    "en": "No number, Fig figure, Vol volume, Ch chapter, p page, pp pages",
    "es": "No número, n.º número, nº número, Nº número, art artículo, cap capítulo",
}
# These abbreviations never end a sentence.
NEVER_LAST = {"i.e", "e.g", "E.g", "vs", "cf", "p.ej"}
# These words often start a sentence, and are seldom part of a name.
OPENERS = (
    "The|A|An|I|It|He|She|We|They|You|This|That|These|There|Then|But|And|So|In|On|If|When|What|Why|How|Is|"
    "Do|My|Our|His|Her|Their|Please|El|La|Los|Las|Un|Una|En|Es|Pero|Y"
)
# This matches what follows a dot that ends a sentence as well as an abbreviation.
NEW_SENTENCE = re.compile(
    rf"""
      ["'”’)]* [ ]*+ (?:\n|$)               # closing marks, and the end of the line or text
    | ["'”’)]* [ ]+ ["'“‘]?                 # or closing marks, a space and perhaps an opening quote,
      (?: [¿¡] | (?:{OPENERS})\b (?!\.) )   # and then a sentence's first mark or word, which is no initial
    """,
    re.VERBOSE,
)
# This matches text that ends with "St" or "Dr" as part of a street's name.
STREET = re.compile(
    r"""
    (?: \d [ ] [A-Z][a-z]+ [ ] (?:St|Dr)    # 12 Oak Dr
      | (?: \w,? [ ] [A-Z][a-z]+            # on Elm St
          | \d(?:st|nd|rd|th)               # 5th St
        ) [ ] St
    )
    \.? [ ]? \Z
    """,
    re.VERBOSE,
)
# After a time of day, any capitalised word but these starts a sentence.
AFTER_TIME = re.compile(r" (?![A-Z][a-z]+day|Eastern|Central|Mountain|Pacific)[A-Z][a-z]")
START = r"(?<![\w.'’])"  # An abbreviation does not start inside a word.


def dot_if_last(abbreviation: re.Match[str]) -> str:
    """Returns a full stop if the abbreviation's last dot also ends a sentence, and otherwise nothing."""
    if abbreviation[0].endswith(".") and NEW_SENTENCE.match(abbreviation.string, abbreviation.end()):
        return "."
    return ""


def _table(entries: str) -> dict[str, str]:
    return dict(entry.split(" ", 1) for entry in entries.split(", "))


def _any_of(table: dict[str, str]) -> str:
    """Returns a pattern for the table's abbreviations, in which a space may follow each inner dot."""
    return "|".join(short.replace(".", r"\. ?") for short in table)


def _rules(language: str) -> list[Rule]:
    titles = _table(TITLES[language])
    others = _table(OTHERS[language])
    numbered = _table(BEFORE_NUMBERS[language])

    def title(match: re.Match[str]) -> str:
        """Writes a title out, but leaves a street, as in "on Elm St. Turn left", to the next rule."""
        after_name = STREET.search(match.string, max(0, match.start() - 30), match.end())
        is_street = match[1] in others and (after_name or NEW_SENTENCE.match(match.string, match.end() - 1))
        return match[0] if is_street else titles[match[1]] + " "

    def other(match: re.Match[str]) -> str:
        short = match[1].replace(" ", "")
        return others[short] + ("" if short in NEVER_LAST else dot_if_last(match))

    def numbered_thing(match: re.Match[str]) -> str:
        return numbered[match[1].replace(" ", "")] + " "

    return [
        (re.compile(rf"{START}({_any_of(titles)})(?:\. ?| )(?=[A-ZÁÉÍÓÚ])"), title),
        (re.compile(rf"{START}({_any_of(others)})(?:\.|(?<=vs)\b)"), other),
        (re.compile(rf"{START}({_any_of(numbered)})(?:\.|(?<=º)) ?(?=\d)"), numbered_thing),
        (re.compile(rf"{START}[A-HJ-Z]\.(?= [A-Z])"), _letters),  # J. Lee, but not the word I
        (re.compile(rf"{START}(?:[A-Za-z]\.){{2,}}(?:[A-Za-z]\b)?"), _letters),  # U.S.A.
    ]


def _letters(match: re.Match[str]) -> str:
    letters = " ".join(match[0].replace(".", "").upper())
    time_is_last = letters in ("A M", "P M") and AFTER_TIME.match(match.string, match.end())
    return letters + ("." if time_is_last else dot_if_last(match))


RULES = {language: _rules(language) for language in TITLES}


def expand_abbreviations(text: TracedText, language: str) -> TracedText:
    return text.apply(RULES.get(language, ()))
