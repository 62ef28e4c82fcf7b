"""Symbols become words or pauses, and punctuation is reduced to what a voice can follow."""

import re
import unicodedata

from .languages import HAN
from .readings import HIDDEN, MARKS
from .traced import TracedText, rules
from .wording import Wording

PAUSES = rules(
    (r"<\||\|>|</(?=\w)", " "),
    (r"[-=]>|<-(?!\w)|[←-⇿]", ", "),
)
SPOKEN_ANYWHERE = re.compile("[&+@%×÷±≈≠≤≥°§]|(?<!=)={1,3}(?!=)")
SPOKEN_BETWEEN = re.compile(r"(?<=[\w)] )[<>](?= [\w(])|[<>](?= ?\d)(?<![A-Za-z]>)")
# Not m^2 and the like, which are units.
POWER = re.compile(r"(?<=[\w)])(?!(?<=m)\^[23])\^(\d{1,9}|[a-z]\b)")

SILENT = rf"[^\w{MARKS}{HIDDEN}]"
TIDYING = rules(
    (r"[.。]{3,}|[,，]{3,}|…+", "…"),
    (r"-{2,}|[—―]+|(?<= )[-–](?= )|[|•‣]", ", "),
    ("[–−]", "-"),
    (r"[\\/_#<>^=]", " "),
    ("[«‹『〈〔〖{„]", "“"),
    ("[»›』〉〕〗}]", "”"),
    ("。", "."),
    ("！", "!"),
    ("？", "?"),
    ("[:;：；，、]", ","),
    ("؛", "،"),
    (r"\s+", " "),
    (f"(?<=[^ -~],) (?={HAN.pattern})", ""),
    (r" (?=[,.!?…،؟])", ""),
    (r"[,،](?:[ ,،]*[,،])", lambda commas: commas[0][0]),
    (r"[,،] ?(?=[.!?…؟])|(?<=[!?…؟])[,.](?!\w)|(?<=\.) ?,", ""),
    (r"([.!?…؟])(?: ?\1)+", r"\1"),
    # No run of marks can fill a segment.
    (rf"({SILENT}{{4}}){SILENT}{{4,}}({SILENT}{{4}})", r"\1 \2"),
    (r"^[- ,.!?،؟]+| $", ""),
)


def read_comparisons(text: TracedText, wording: Wording) -> TracedText:
    """Before the numbers are read, as digits show that these marks are not brackets."""
    text = text.apply(PAUSES)
    text = text.replace(re.compile("[<>!]="), lambda sign: {"<": "≤", ">": "≥", "!": "≠"}[sign[0][0]])
    text = text.replace(POWER, lambda power: wording["^{}"].format(power[1]))
    return text.replace(SPOKEN_BETWEEN, lambda sign: wording.apart(sign[0]))


def read_symbols(text: TracedText, wording: Wording) -> TracedText:
    text = text.replace(re.compile(r"(?<=\b[A-G])#"), " sharp ")
    return text.replace(SPOKEN_ANYWHERE, lambda symbol: wording.apart(symbol[0][0]))


def drop_symbols(text: TracedText, warnings: list[str]) -> TracedText:
    """Those that are left have no reading, and would only make a noise."""
    dropped = [
        character
        for character in dict.fromkeys(text.text)
        if (unicodedata.category(character)[0] == "S" or character in "†‡¶※‰") and character not in "<>|^=~−"
    ]
    if not dropped:
        return text
    warnings.append(f"these symbols are not spoken: {' '.join(dropped)}")
    return text.replace(re.compile(f"[{re.escape(''.join(dropped))}]"), " ")


def tidy_punctuation(text: TracedText) -> TracedText:
    """Quotes and brackets keep their direction, which shows on which side of them a sentence ends."""
    return text.apply(TIDYING)
