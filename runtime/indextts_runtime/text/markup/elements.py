"""Collects a document's words, and carries out its HTML and SSML tags as they come."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple

from indextts_protocol.text.sentences import ends_sentence
from indextts_protocol.text.silent import SILENT

from ..traced import TracedText
from .inserts import Inserts

PARAGRAPH_END = "\n\n"
CELL_END = " | "
# fmt: off
BLOCKS = {
    "address", "article", "aside", "blockquote", "body", "br", "caption", "center", "dd", "details", "div",
    "dl", "dt", "figcaption", "figure", "footer", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "html",
    "li", "main", "nav", "ol", "p", "pre", "section", "summary", "table", "tbody", "tfoot", "thead", "title",
    "tr", "ul",
}
INLINE = {
    "a", "abbr", "audio", "b", "big", "button", "cite", "code", "del", "em", "emphasis", "font", "i", "img",
    "ins", "kbd", "label", "lang", "link", "mark", "meta", "prosody", "q", "rb", "ruby", "s", "samp", "small",
    "source", "span", "speak", "strike", "strong", "td", "th", "time", "tt", "u", "var", "video", "voice",
    "w", "wbr", "bookmark", "lexicon", "token",
}
# fmt: on
REWRITTEN = {"phoneme", "say-as", "sub", "sup"}
BARE_ATTRIBUTES = {"async", "checked", "controls", "defer", "disabled", "download", "hidden", "open"}
WAYS_TO_SAY = {"cardinal", "characters", "digits", "number", "ordinal", "spell-out", "telephone", "verbatim"}
PHONEME_ALPHABETS = re.compile("cmu|arpa|pinyin|py")
SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")


class Tag(NamedTuple):
    name: str
    attributes: dict[str, str | None]
    opens: bool
    closes: bool


class _TagParser(HTMLParser):
    tag: Tag | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tag = Tag(tag, dict(attrs), opens=True, closes=False)

    def handle_endtag(self, tag: str) -> None:
        self.tag = self.tag._replace(closes=True) if self.tag else Tag(tag, {}, opens=False, closes=True)


class Words:
    """The text that is to be spoken so far. An element that is never closed changes none of its content."""

    def __init__(self, inserts: Inserts) -> None:
        self._inserts = inserts
        self._parts: list[TracedText] = []
        self._origin = 0
        self._strikes_out = False
        # Each open element has the index of its first part, and the place of its tag.
        self._open: dict[str, tuple[Tag, int, int]] = {}

    def add(self, text: TracedText) -> None:
        if text.text:
            self._parts.append(text)
            self._origin = text.origins[-1]

    def add_own(self, text: str) -> None:
        """Adds what was not typed, such as a pause."""
        self.add(TracedText(text, [self._origin] * len(text)))

    def add_markup(self, markup: TracedText) -> None:
        """Takes one tag or comment. What only looks like a tag, as in `a<b and c>d` or `<name>`, is text."""
        if markup.text.startswith(("<!", "<?")):
            return
        tag = _parse_tag(markup.text)
        # Alone, </s> is a language model's token, which the text is talking about.
        if not tag or (tag.name == "s" and not tag.opens and "s" not in self._open):
            self.add(markup)
            return
        self._origin = markup.origins[0]
        if tag.name in BLOCKS:
            self.add_own(PARAGRAPH_END)
        elif tag.name in ("td", "th") and tag.opens:
            self.add_own(CELL_END)
        elif tag.name == "s" and tag.opens:
            self._open_sentence()
        elif tag.name == "img":
            self.add(_description(markup, tag.attributes.get("alt") or ""))
        if tag.opens:
            self._open[tag.name] = tag, len(self._parts), self._origin
        if tag.closes and tag.name in self._open:
            self._close(*self._open.pop(tag.name)[:2])

    def finish(self) -> TracedText:
        return TracedText.join(self._parts)

    def unclosed(self) -> list[int]:
        """Returns the places of the open elements whose closing tag would change what has been read."""
        return [place for name, (_, _, place) in self._open.items() if name in SILENT | REWRITTEN | {"s"}]

    def _open_sentence(self) -> None:
        """In SSML, <s> is a sentence. In HTML it strikes out words, and then mostly stands within one."""
        self._strikes_out = "speak" not in self._open and self._is_within_a_sentence()
        if not self._strikes_out and self._last_text().strip():
            self._end_sentence()

    def _end_sentence(self) -> None:
        self.add_own(PARAGRAPH_END if self._is_within_a_sentence() else " ")

    def _is_within_a_sentence(self) -> bool:
        last = self._last_text()[-20:]
        return bool(last.strip()) and not ends_sentence(last)

    def _last_text(self) -> str:
        return "".join(part.text for part in self._parts[-2:])

    def _close(self, tag: Tag, first: int) -> None:
        if tag.name == "s" and self._parts and (not self._strikes_out or self._parts[-1].text[-1] in ".!?"):
            self._end_sentence()
        if tag.name not in SILENT | REWRITTEN:
            return
        content = TracedText.join(self._parts[first:])
        del self._parts[first:]
        # A silent element is gone by now, unless it was taken for code that proves to be none.
        if content.text and tag.name in REWRITTEN:
            self.add(self._rewritten(tag, content))
        elif tag.name not in ("rp", "rt"):
            self.add_own(" ")

    def _rewritten(self, tag: Tag, content: TracedText) -> TracedText:
        given, origin, words = tag.attributes.get, content.origins[0], None
        is_plain = content.text.isprintable()
        match tag.name:
            case "sub":
                if words := given("alias"):
                    self._inserts.spellings[origin] = content
            case "sup" if re.fullmatch(r"[-−+]?\d+", content.text):
                words = content.text.translate(SUPERSCRIPTS)
            case "sup" if re.fullmatch("[a-z]", content.text):
                words = f"^{content.text}"
            case "phoneme" if given("ph") and PHONEME_ALPHABETS.search(given("alphabet") or ""):
                words = f"<{content.text}|{given('ph')}>"
                self._inserts.spellings[origin] = content
            case "say-as" if (way := given("interpret-as") or "") in WAYS_TO_SAY and is_plain:
                return self._inserts.add(origin, way, content)
        return content if words is None else TracedText(words, [origin] * len(words))


def _description(image: TracedText, alt: str) -> TracedText:
    """Gives an image's description the places of its attribute, which is at least as long."""
    found = re.search(r"""(?i)\salt\s*=\s*["']?""", image.text)
    origins = image.origins[found.end() if found else 0 :]
    return TracedText(alt, (origins + image.origins[-1:] * len(alt))[: len(alt)])


def _parse_tag(markup: str) -> Tag | None:
    parser = _TagParser()
    with suppress(AssertionError):  # This is how the parser refuses a malformed declaration.
        parser.feed(markup)
    tag = parser.tag
    if not tag or tag.name not in BLOCKS | INLINE | SILENT | REWRITTEN:
        return None
    bare = {name for name, value in tag.attributes.items() if value is None}
    return tag if bare <= BARE_ATTRIBUTES else None
