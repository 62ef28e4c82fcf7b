"""Reads web and e-mail addresses out, part by part."""

import re

from .quantities import read_digits
from .traced import TracedText
from .wording import WORDS, Wording

LABEL = "[A-Za-z0-9][A-Za-z0-9-]*+"  # A host's name is labels with dots between them.
PATH = r"[A-Za-z0-9._~:/?#@!&+=%-]*[A-Za-z0-9/]"
# A name without a scheme needs a well-known ending, or "the end.Then" would be one.
ENDINGS = "com|org|net|edu|gov|io|ai|dev|app|info|co|cn|jp|uk|de|fr|es|mx|tv"
ADDRESS = re.compile(
    rf"""
      (?<![A-Za-z0-9]) (?i: (?:https?|ftp):// | www\. ) {PATH}              # https://a.org/b or www.a.org
    | (?<![A-Za-z0-9._%+-]) [A-Za-z0-9._%+-]++ @ {LABEL} (?:\.{LABEL})+     # or jo@a.org
    | (?<![A-Za-z0-9.-]) (?:{LABEL}\.)+ (?:{ENDINGS}) (?![A-Za-z0-9])       # or a.org,
      (?: (?=/|:\d) {PATH} )?                                               # perhaps with a path or a port
    """,
    re.VERBOSE,
)
PART = re.compile("[A-Za-z]+|[0-9]+|.")
# These parts are read letter by letter.
SPELT = {"http", "https", "ftp", "www", "cn", "jp", "uk", "mx", "fr", "tv", "io", "ai"}


def read_addresses(text: TracedText, wording: Wording) -> TracedText:
    def read(part: str) -> str:
        if part.isdigit():
            return read_digits(part, wording)
        if part in WORDS and not part.isalpha():
            return wording[part]
        return " ".join(part.upper()) if part.lower() in SPELT else part.strip("!")

    def rewrite(address: re.Match[str]) -> str:
        spoken = " ".join(map(read, PART.findall(address[0].lstrip("._").rstrip("/"))))
        # A dot in front of an e-mail address ends the sentence before it.
        return ". " + spoken if address[0].startswith(".") else spoken

    return text.replace(ADDRESS, rewrite)
