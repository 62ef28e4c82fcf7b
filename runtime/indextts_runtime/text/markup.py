"""Removes Markdown and simple HTML. The words stay, and the layout becomes pauses.

These are patterns and not a parser, because a parser's output does not say where its words were typed.
"""

import html
import re
import unicodedata

from .traced import TracedText, rules

WRAPPED_WIDTH = 60  # A line this wide was probably ended by the margin, and not by its writer.
LINE_END = re.compile(r"\n\s*")
ENDS_IN_PUNCTUATION = re.compile(r"""[-.,:;!?…。，、；！？،؛؟—]["'”’」』)）\]]*$""")
# This matches a link's address in its brackets. The address may hold one level of brackets itself.
LINK_TARGET = r"\((?:[^()\n]|\([^()\n]*+\))*+\)"

ENTITIES = rules(
    (r"&(?:[a-zA-Z]{2,8}|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});", lambda match: html.unescape(match[0]))
)
MARKUP = rules(
    # HTML's block tags end a paragraph, and its inline tags vanish.
    (r"(?i)</?(?:br|p|div|li|ul|ol|h[1-6]|hr) ?/?>", "\n\n"),
    (r"(?i)</?(?:b|i|u|em|strong|code|span|a|speak)(?: [a-z:]++=[^<>\n]*+)?>", ""),
    # These are Markdown's marks for whole lines.
    (r"(?m)^ *+(?:```|~~~)[\w+#-]*+ *+$", "\n"),  # a code fence
    (r"(?m)^[-=*_|: ]{3,}+$", "\n"),  # a rule, or the line under a heading or a table's head
    (r"(?m)^ *+(?:> ?)++(?!\d)", ""),  # a quote, but not "> 5"
    (r"(?m)^ *+[-*+•·‣] ++(?:\[[ xX]\] )?", "\n\n"),  # a bullet, perhaps with a check box
    (r"(?m)^ *+(\d{1,3})[.)] +(?=\S)", r"\n\n\1, "),  # a list item's number, which is spoken
    (r"(?m)^ *+\|", "\n\n"),  # a table's left edge
    (r"(?m)\| *+$", "\n\n"),  # a table's right edge
    # A link or an image keeps only its text.
    (rf"!?\[(?=[^\[\]\n]*+\]{LINK_TARGET})", ""),
    (rf"\]{LINK_TARGET}", ""),
    # Between digits an asterisk is arithmetic, and between letters it parts two words.
    (r"(?<=\d)\*\*(?=\d)", "^"),
    (r"(?<=\d) ?\* ?(?=\d)", "×"),
    (r"(?<=[A-Za-z])\*(?=[A-Za-z])", " "),
    # What is left marks emphasis, deleted text, code or an escape.
    (r"\*|~~+|`|\\(?=[^\w\s])", ""),
)
HEADING = re.compile(r"(?m)^ *+#{1,6} (.*)")


def strip_markup(text: TracedText) -> TracedText:
    return _set_off_headings(text).apply(MARKUP)


def _set_off_headings(text: TracedText) -> TracedText:
    """Makes each heading a paragraph. A rule would give all of its words the same origin."""
    parts = []
    done = 0
    for heading in HEADING.finditer(text.text):
        gap_before = TracedText("\n\n", [text.origins[heading.start()]] * 2)
        gap_after = TracedText("\n\n", [text.origins[heading.end() - 1]] * 2)
        title = text[heading.start(1) : heading.end()]
        parts += [text[done : heading.start()], gap_before, title, gap_after]
        done = heading.end()
    return TracedText.join([*parts, text[done:]])


def decode_entities(text: TracedText) -> TracedText:
    return text.apply(ENTITIES)


def mark_line_ends(text: TracedText) -> TracedText:
    """Joins wrapped lines. A line that ends a thought gets a full stop, and keeps its line feed."""
    return text.replace(LINE_END, _line_end)


def _line_end(gap: re.Match[str]) -> str:
    before = gap.string[max(0, gap.start() - WRAPPED_WIDTH) : gap.start()].rpartition("\n")[2]
    following = gap.string[gap.end() : gap.end() + 1]
    width = sum(2 if unicodedata.east_asian_width(character) == "W" else 1 for character in before)
    is_wrapped = gap[0].count("\n") == 1 and (following.islower() or width >= WRAPPED_WIDTH)
    if is_wrapped or not following:
        return " "
    return "\n" if ENDS_IN_PUNCTUATION.search(before.rstrip()) else ".\n"
