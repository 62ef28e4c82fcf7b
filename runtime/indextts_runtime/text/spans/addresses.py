"""Addresses, paths, the names of files and a program's notation, which are read part by part."""

import re

from ..lexicon import Lexicon, any_of, lexicon_of, load
from ..markup.notation import BARE_NOTATION
from .number_words import read_digits
from .span import Span, SpanClass

ENDINGS = load("shared")["endings"]
LABEL = "[A-Za-z0-9][A-Za-z0-9-]{0,62}+"  # A host's name is labels with dots between them.
PATH = r"[A-Za-z0-9._~:/?#@!&+=%-]*[A-Za-z0-9/]"
# A name without a scheme needs a well-known ending, or "the end.Then" would be one.
ADDRESS = re.compile(
    rf"""
      (?<![A-Za-z0-9]) (?i: [a-z][a-z0-9]{{1,15}}:// | www\. ) {PATH}         # https://a.org/b or www.a.org
    | (?<![A-Za-z0-9._%+-]) [A-Za-z0-9._%+-]++ @ {LABEL} (?:\.{LABEL})+       # or jo@a.org
      (?: (?=/) {PATH} )?
    | (?<![A-Za-z0-9.-]) (?:{LABEL}\.)+ {any_of(ENDINGS["sites"])} (?![A-Za-z0-9])  # or a.org,
      (?: (?=/|:\d) {PATH} )?                                                 # perhaps with a path or a port
    | (?<![A-Za-z0-9.-]) {LABEL} \. {any_of(ENDINGS["links"])} (?=/) {PATH}       # or t.me/jo,
    | (?<![\d.]) 10\.\d{{4,5}} / (?= [\w.-]{{0,60}}? (?:[A-Za-z]|\d{{4}}[.-]) ) {PATH}  # or a DOI
    """,
    re.VERBOSE,
)
PART = re.compile(r"[A-Za-z]+|[0-9]+|\S")


class Address(SpanClass):
    pattern = ADDRESS.pattern

    def read(self, span: Span) -> str:
        spoken = read_parts(span[0].lstrip("._").rstrip("/"), span.lexicon)
        # A dot in front of an e-mail address ends the sentence before it.
        return ". " + spoken if span[0].startswith(".") else spoken


class FilePath(SpanClass):
    """notes.txt, /etc/hosts or C:\\Users."""

    pattern = rf"""
        (?<![A-Za-z0-9_./\\-])
        (?: (?: (?:~|\.\.?)?/[A-Za-z.][\w.-]{{0,60}}+/ | ~/ | \./ | [A-Z]:\\ ) (?a: [\w./\\-]{{0,200}} \w )
          | (?a: [\w-]{{2,60}}+ / ){{2,9}}+ (?![\w$€£]|[ ]\w+/)  # a folder, such as data/train/
          | (?a: [\w./-]{{0,100}} ) \. {any_of(ENDINGS["files"])} (?![A-Za-z0-9])
        )
    """

    def fits(self, span: Span) -> bool:
        if not (span[0].startswith("/") and span.before[-1:].isalnum()):
            return True
        is_rate = span[0].split("/")[1] in span.lexicon.table("units")  # 元/kg/day
        return not (span.lexicon.space or span.before[-1].isascii() or is_rate)

    def read(self, span: Span) -> str:
        return read_parts(span[0], span.lexicon)


class DottedName(SpanClass):
    """os.path or .venv. A full stop that lacks its space is seldom followed by lower case."""

    pattern = r"""
        (?<![\w.)\]”’"']) (?: [a-z][a-z0-9_]{1,40} | (?<![^ \n]) )
        (?: \. (?: [a-z][A-Za-z0-9_]{1,40}+ | NET ) ){1,6}
    """

    def read(self, span: Span) -> str:
        return read_parts(span[0], span.lexicon)


class Notation(SpanClass):
    """[a-z]+\\d, or the mark of `the "*" key`."""

    pattern = BARE_NOTATION

    def read(self, span: Span) -> str:
        return read_parts(span[0], span.lexicon)


def read_parts(text: str, lexicon: Lexicon) -> str:
    """Reads each mark by its name, which is the English one where the language has none."""

    def read(part: str) -> str:
        if part.isdigit():
            return read_digits(part, lexicon)
        if not part.isalpha():
            names = lexicon.table("marks"), lexicon.table("words"), lexicon_of("en").table("marks")
            return next((str(table[part]) for table in names if part in table), "")
        return " ".join(part.upper()) if part.lower() in ENDINGS["spelt"] else part

    return " ".join(map(read, PART.findall(text)))
