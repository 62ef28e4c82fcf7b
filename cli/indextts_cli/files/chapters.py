"""Takes the prose out of a chapter in markdown or HTML, and divides a long text into requests."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from indextts_client.controls import MAX_CHARACTERS
from indextts_protocol.direction.ssml import DIRECTING, find_tags, still_open
from indextts_protocol.text.markup import ANNOTATION, has_words
from indextts_protocol.text.silent import without_silent

MARKDOWN, HTML = (".md", ".markdown"), (".html", ".htm", ".xhtml")
BLOCKS = {"p", "div", "section", "article", "header", "footer", "blockquote", "pre", "hr", "li", "dt", "dd"}
BLOCKS |= {"tr", "caption", "figcaption", *(f"h{level}" for level in range(1, 7))}
UNSPOKEN = {"head", "title", "script", "style", "nav", "rt", "rp", "svg", "template", "noscript"}
NOTE_MARKS = re.compile(r"\b(?:footnote-ref|footnote-backref|noteref|backlink|pagebreak)\b")
# A long text is divided at the first of these that it has: a paragraph, a sentence, a word.
DIVISIONS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"(?:[a-z]{4}\.|[!?])\s|[。！？]", r"\s")]


def prose_of(text: str, suffix: str) -> str:
    """Returns the text of a file with this suffix, as plain paragraphs if it has markup."""
    if suffix.lower() not in MARKDOWN + HTML:
        return text
    text = without_silent(text)
    if suffix.lower() in MARKDOWN:
        parser = MarkdownIt().enable(["table", "strikethrough"]).disable("code")
        text = parser.use(front_matter_plugin).use(footnote_plugin).render(text)
    prose = _Prose()
    prose.feed(ANNOTATION.sub(_escaped, text))
    prose.close()
    paragraphs = ("\n".join(filter(None, map(str.strip, each.split("\n")))) for each in prose.paragraphs)
    return "\n\n".join(re.sub(" +", " ", each).rstrip(",") for each in paragraphs if has_words(each))


def divide(text: str) -> Iterator[str]:
    """Yields parts that each fit one request. They join up to the text, but for tags that they reopen."""
    start, opening, tags = 0, "", find_tags(text)
    while len(opening) + len(text) - start > MAX_CHARACTERS:
        room = MAX_CHARACTERS - len(opening)
        earliest, latest = start + room // 2, start + room
        ends = ([found.end() for found in pattern.finditer(text, earliest, latest)] for pattern in DIVISIONS)
        end = next(filter(None, ends), [latest])[-1]
        begun = bisect_left(tags, end, key=lambda tag: tag.start)
        if begun and tags[begun - 1].end > end and tags[begun - 1].start > start:
            end = tags[begun - 1].start
        yield (part := opening + text[start:end])
        start, opening = end, still_open(part)
    yield opening + text[start:]


def _escaped(annotation: re.Match[str]) -> str:
    """Hides a `<word|reading>` from the HTML parser. One with an attribute is a real tag."""
    return annotation[0] if "=" in annotation[0] else f"&lt;{annotation[0][1:-1]}&gt;"


class _Prose(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.paragraphs = [""]
        self._skipping: list[str] = []  # This holds the unspoken element's tag, once for each that is open.

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        roles = " ".join(value or "" for name, value in attrs if name in ("class", "epub:type", "role"))
        if tag == "body":
            self._skipping.clear()  # A head need not be closed.
        elif self._skipping:
            self._skipping += [tag] if tag == self._skipping[0] else []
        elif tag in UNSPOKEN or (tag in ("a", "sup", "span") and NOTE_MARKS.search(roles)):
            self._skipping = [tag]
        elif tag in BLOCKS:
            self.paragraphs.append("")
        elif tag == "br":
            self.paragraphs[-1] += "\n"
        elif tag == "break" or tag in DIRECTING:
            self.paragraphs[-1] += self.get_starttag_text() or ""

    def handle_endtag(self, tag: str) -> None:
        if self._skipping:
            if tag == self._skipping[0]:
                self._skipping.pop()
        elif tag in BLOCKS:
            self.paragraphs.append("")
        elif tag in ("td", "th"):
            self.paragraphs[-1] += ", "
        elif tag in DIRECTING:
            self.paragraphs[-1] += f"</{tag}>"

    def handle_data(self, data: str) -> None:
        if not self._skipping:
            self.paragraphs[-1] += re.sub(r"[ \t\n]+", " ", data)
