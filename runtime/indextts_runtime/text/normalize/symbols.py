"""Reduces punctuation to what a voice can follow, once the spans have been read."""

import re
import unicodedata

from ..languages import HAN
from ..readings import HIDDEN, MARKS
from ..traced import TracedText, rules

SILENT = rf"[^\w{MARKS}{HIDDEN}]"
TIDYING = rules(
    # Each kind of mark gets one form.
    (r"[.。]{3,}|[,，]{3,}|…+", "…"),
    (r"-{2,}|[—―]+|(?<= )[-–](?= )|[|•‣]", ", "),
    ("[–−]", "-"),
    (r"[\\/_#<>^=]", " "),
    ("[«‹『〈〔〖{„⌊⌈⟨]", "“"),
    ("[»›』〉〕〗}⌋⌉⟩]", "”"),
    ("。", "."),
    ("！", "!"),
    ("？", "?"),
    ("[:;：；，、]", ","),
    ("؛", "،"),
    # Needless spaces are removed: in runs, after a comma in Chinese, and before punctuation.
    (r"\s+", " "),
    (f"(?<=[^ -~],) (?={HAN.pattern})", ""),
    (r" (?=[,.!?…،؟])", ""),
    # Repeated marks become one, and a comma gives way to a stronger mark beside it.
    (r"[,،](?:[ ,،]*[,،])", lambda commas: commas[0][0]),
    (r"[,،] ?(?=[.!?…؟])|(?<=[!?…؟])[,.](?!\w)|(?<=\.) ?,", ""),
    (r"([.!?…؟])(?: ?\1)+", r"\1"),
    # A long run of marks loses its middle, so that it cannot fill a segment.
    (rf"({SILENT}{{4}}){SILENT}{{4,}}({SILENT}{{4}})", r"\1 \2"),
    # The text starts with no punctuation, and ends with no space.
    (r"^[- ,.!?،؟]+| $", ""),
)


def drop_symbols(text: TracedText, warnings: list[str]) -> TracedText:
    """Removes the remaining symbols, with a warning. They have no reading, and would only make a noise."""
    dropped = [character for character in dict.fromkeys(text.text) if _is_unspoken_symbol(character)]
    if not dropped:
        return text
    warnings.append(f"these symbols are not spoken: {' '.join(dropped)}")
    return text.replace(re.compile(f"[{re.escape(''.join(dropped))}]"), " ")


def _is_unspoken_symbol(character: str) -> bool:
    if character in "<>|=~−":  # Later steps treat these as punctuation.
        return False
    return unicodedata.category(character).startswith("S") or character in "†‡¶※‰"


def tidy_punctuation(text: TracedText) -> TracedText:
    """Reduces punctuation. Quotes and brackets keep their direction, which shows where a sentence ends."""
    return text.apply(TIDYING)
