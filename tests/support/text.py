"""Prepares text with the conformance kit's stand-in vocabularies, which needs no export."""

from functools import cache
from unittest import mock

from indextts_runtime.text import nemo
from indextts_runtime.text.frontend import TOKENIZERS, TextPreparer
from testkit.conformance.kit import KIT

STAND_INS = KIT / "tokenizers"
FILES = {
    "2.5": ("tiktoken", "multilingual_zh_ja_yue_char_del.tiktoken"),
    "2.0": ("sentencepiece", "bpe.model"),
}
VERSIONS = list(FILES)


@cache
def tokenizer(version, folder=STAND_INS):
    kind, name = FILES[version]
    return TOKENIZERS[kind](folder / name)


def prepare(version, text, lang="auto", limit=120, normalize=True, glossary=None, folder=STAND_INS):
    """As if NeMo were not installed, so that a test gives the same result everywhere."""
    with mock.patch.object(nemo, "PACKAGE", "not-installed"):
        writer = TextPreparer(tokenizer(version, folder), 600, glossary or {})
        return writer.prepare(text, lang, limit, normalize)


def said(text, lang="auto", version="2.5", **options):
    return " ".join(segment.spoken for segment in prepare(version, text, lang, 600, **options).segments)


def ids_of(script):
    return [segment.ids for segment in script.segments]
