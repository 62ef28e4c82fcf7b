"""Names the SSML that has no effect, so that no pasted script loses any in silence."""

from collections.abc import Iterator

from indextts_protocol.direction.elements import not_used
from indextts_protocol.direction.ssml import DIRECTING, STRUCTURE, Tag
from indextts_protocol.voices import language_code

from ..markup.elements import PHONEME_ALPHABETS, WAYS_TO_SAY


def unused_ssml(tags: list[Tag], languages: set[str], normalize: bool) -> Iterator[str]:
    """Yields a warning for each piece of SSML that has no effect, other than within direction."""
    if not normalize:
        if any(tag.name in DIRECTING for tag in tags):
            yield "direction is read as words when text_normalization is false"
        return
    for tag in tags:
        given = tag.attributes
        if "xml:lang" in given and language_code(given["xml:lang"]).lower() not in languages:
            yield not_used(tag, "xml:lang", "the language follows the text, or else lang")
        if tag.name == "say-as" and "interpret-as" in given and given["interpret-as"] not in WAYS_TO_SAY:
            yield not_used(tag, "interpret-as", "its content is read as any other text")
        elif (
            tag.name == "phoneme"
            and "ph" in given
            and not PHONEME_ALPHABETS.search(given.get("alphabet", ""))
        ):
            yield not_used(tag, "ph", "its alphabet must be CMU's or pinyin")
        elif tag.opens and tag.name not in {*STRUCTURE, "lang", "say-as", "phoneme"}:
            yield f"<{tag.name}> has no effect"
