"""Web and e-mail addresses, paths and the names of files, which are read part by part."""

import re

from ..lexicon import Lexicon, any_of, load
from .number_words import read_digits
from .span import Span, SpanClass

ENDINGS = load("shared")["endings"]
LABEL = "[A-Za-z0-9][A-Za-z0-9-]{0,62}+"  # A host's name is labels with dots between them.
PATH = r"[A-Za-z0-9._~:/?#@!&+=%-]*[A-Za-z0-9/]"
# A name without a scheme needs a well-known ending, or "the end.Then" would be one.
ADDRESS = re.compile(
    rf"""
      (?<![A-Za-z0-9]) (?i: (?:https?|ftp|file):// | www\. ) {PATH}           # https://a.org/b or www.a.org
    | (?<![A-Za-z0-9._%+-]) [A-Za-z0-9._%+-]++ @ {LABEL} (?:\.{LABEL})+       # or jo@a.org
      (?: (?=/) {PATH} )?
    | (?<![A-Za-z0-9.-]) (?:{LABEL}\.)+ {any_of(ENDINGS["sites"])} (?![A-Za-z0-9])  # or a.org,
      (?: (?=/|:\d) {PATH} )?                                                 # perhaps with a path or a port
    | (?<![\d.]) 10\.\d{{4,5}} / (?= [\w.-]{{0,60}}? (?:[A-Za-z]|\d{{4}}[.-]) ) {PATH}  # or a DOI
    """,
    re.VERBOSE,
)
PART = re.compile("[A-Za-z]+|[0-9]+|.")


class Address(SpanClass):
    pattern = ADDRESS.pattern

    def read(self, span: Span) -> str:
        spoken = _read_parts(span[0].lstrip("._").rstrip("/"), span.lexicon)
        # A dot in front of an e-mail address ends the sentence before it.
        return ". " + spoken if span[0].startswith(".") else spoken


class FilePath(SpanClass):
    """notes.txt, /etc/hosts or C:\\Users."""

    pattern = rf"""
        (?<![A-Za-z0-9_./\\-])
        (?: (?: (?:~|\.\.?)?/[A-Za-z.][\w.-]{{0,60}}+/ | ~/ | \./ | [A-Z]:\\ ) (?a: [\w./\\-]{{0,200}} \w )
          | (?a: [\w./-]{{0,100}} ) \. {any_of(ENDINGS["files"])} (?![A-Za-z0-9])
        )
    """

    def fits(self, span: Span) -> bool:
        is_after_a_word = span[0].startswith("/") and span.before[-1:].isalnum()
        return not is_after_a_word or (span.language in ("zh", "ja") and not span.previous)

    def read(self, span: Span) -> str:
        return _read_parts(span[0], span.lexicon)


class DottedName(SpanClass):
    """os.path or .venv. A full stop that lacks its space is seldom followed by lower case."""

    pattern = r"""
        (?<![\w.)\]”’"']) (?: [a-z][a-z0-9_]{1,40} | (?<![^ \n]) )
        (?: \. (?: [a-z][A-Za-z0-9_]{1,40}+ | NET ) ){1,6}
    """

    def read(self, span: Span) -> str:
        return _read_parts(span[0], span.lexicon)


def _read_parts(text: str, lexicon: Lexicon) -> str:
    def read(part: str) -> str:
        if part.isdigit():
            return read_digits(part, lexicon)
        if not part.isalpha():
            return str(lexicon.table("marks").get(part) or lexicon.table("words").get(part, ""))
        return " ".join(part.upper()) if part.lower() in ENDINGS["spelt"] else part

    return " ".join(map(read, PART.findall(text)))
