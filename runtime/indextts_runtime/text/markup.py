"""Markdown and simple HTML: the words stay, and the layout becomes pauses.

These are patterns and not a parser, because a parser's output does not say where its words were typed.
"""

import html
import re
import unicodedata

from .traced import TracedText, rules

WRAPPED_WIDTH = 60  # A line this wide was probably ended by the margin, and not by its writer.
LINE_END = re.compile(r"\n\s*")
ENDS_IN_PUNCTUATION = re.compile(r"""[-.,:;!?…。，、；！？،؛؟—]["'”’」』)）\]]*$""")
TARGET = r"\((?:[^()\n]|\([^()\n]*+\))*+\)"

ENTITIES = rules(
    (r"&(?:[a-zA-Z]{2,8}|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});", lambda match: html.unescape(match[0]))
)
MARKUP = rules(
    (r"(?i)</?(?:br|p|div|li|ul|ol|h[1-6]|hr) ?/?>", "\n\n"),
    (r"(?i)</?(?:b|i|u|em|strong|code|span|a|speak)(?: [a-z:]++=[^<>\n]*+)?>", ""),
    (r"(?m)^ *+(?:```|~~~)[\w+#-]*+ *+$", "\n"),
    (r"(?m)^[-=*_|: ]{3,}+$", "\n"),  # A rule, or the line under a heading or a table's head.
    (r"(?m)^ *+(?:> ?)++(?!\d)", ""),
    (r"(?m)^ *+[-*+•·‣] ++(?:\[[ xX]\] )?", "\n\n"),
    (r"(?m)^ *+(\d{1,3})[.)] +(?=\S)", r"\n\n\1, "),
    (r"(?m)^ *+\|", "\n\n"),
    (r"(?m)\| *+$", "\n\n"),
    (rf"!?\[(?=[^\[\]\n]*+\]{TARGET})", ""),
    (rf"\]{TARGET}", ""),
    (r"(?<=\d)\*\*(?=\d)", "^"),
    (r"(?<=\d) ?\* ?(?=\d)", "×"),
    (r"(?<=[A-Za-z])\*(?=[A-Za-z])", " "),
    (r"\*|~~+|`|\\(?=[^\w\s])", ""),
)
HEADING = re.compile(r"(?m)^ *+#{1,6} (.*)")


def strip_markup(text: TracedText) -> TracedText:
    parts, done = [], 0
    for heading in HEADING.finditer(text.text):
        gap = [TracedText("\n\n", [text.origins[at]] * 2) for at in (heading.start(), heading.end() - 1)]
        parts += [text[done : heading.start()], gap[0], text[heading.start(1) : heading.end()], gap[1]]
        done = heading.end()
    return TracedText.join([*parts, text[done:]]).apply(MARKUP)


def decode_entities(text: TracedText) -> TracedText:
    return text.apply(ENTITIES)


def mark_line_ends(text: TracedText) -> TracedText:
    """A line that ends a thought gets a full stop and keeps its line feed. Wrapped lines are joined."""
    return text.replace(LINE_END, _line_end)


def _line_end(gap: re.Match[str]) -> str:
    before = gap.string[max(0, gap.start() - WRAPPED_WIDTH) : gap.start()].rpartition("\n")[2]
    following = gap.string[gap.end() : gap.end() + 1]
    width = sum(1 + (unicodedata.east_asian_width(character) == "W") for character in before)
    if not following or (gap[0].count("\n") == 1 and (following.islower() or width >= WRAPPED_WIDTH)):
        return " "
    return "\n" if ENDS_IN_PUNCTUATION.search(before.rstrip()) else ".\n"
