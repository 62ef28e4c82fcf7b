"""Reads glossaries, the YAML that lists terms and how to say them."""

import math
import re
from pathlib import Path
from typing import Any

import yaml

from ...errors import InvalidInput, SetupError
from ..languages import EMBEDDED_LANGUAGES

EXPORTED_GLOSSARY = "text_frontend/1/glossary.yaml"
ANY_LANGUAGE = "*"
CASE_SENSITIVE = "case_sensitive"
MAX_TERM_CHARACTERS = 1000
MAX_NESTING = 8  # A glossary needs two levels. A few more get a message about their content.
MAX_ALIASES = 256  # This is for a request's glossary, in which each alias could repeat most of the rest.

# A glossary maps each term to its readings, by language. A term may also have the key CASE_SENSITIVE.
Glossary = dict[str, dict[str, str]]


class _Mistake(Exception):
    """Something is wrong with a glossary. The message continues a sentence that starts with its name."""


def read_glossary(path: Path) -> Glossary:
    try:
        return _parse(path.read_bytes(), math.inf)  # Given bytes, YAML finds the encoding.
    except OSError as error:
        raise SetupError(f"cannot read the glossary {path}: {error.strerror}") from None
    except _Mistake as mistake:
        raise SetupError(f"the glossary {path} {mistake}") from None


def parse_glossary(content: str) -> Glossary:
    """Reads the glossary of a request."""
    try:
        return _parse(content, MAX_ALIASES)
    except _Mistake as mistake:
        raise InvalidInput("glossary", str(mistake)) from None


def merge_glossaries(base: Glossary, overrides: Glossary) -> Glossary:
    """Joins two glossaries. A term of `overrides` replaces each term of `base` that it would match."""
    replaced = {term.lower() for term, entry in overrides.items() if CASE_SENSITIVE not in entry}
    return {term: entry for term, entry in base.items() if term.lower() not in replaced} | overrides


def _parse(content: bytes | str, max_aliases: float) -> Glossary:
    try:
        _check_size(content, max_aliases)
        # This loader keeps `no` and `007` as text.
        entries = yaml.load(content, Loader=yaml.CBaseLoader) or {}
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise _Mistake(f"is not YAML in UTF-8 or UTF-16: {' '.join(str(error).split())}") from None
    if not isinstance(entries, dict):
        raise _Mistake("must map each term to its reading, as in `SQL: sequel`")
    for term in entries:
        if not _is_text(term) or len(term) > MAX_TERM_CHARACTERS:
            raise _Mistake(
                f"has a term that is not text of at most {MAX_TERM_CHARACTERS:,} characters: {term[:60]!r}"
            )
    return {term.strip(): _readings(term, entry) for term, entry in entries.items()}


def _check_size(content: bytes | str, max_aliases: float) -> None:
    depth = aliases = 0
    for event in yaml.parse(content, Loader=yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_NESTING:
            raise _Mistake(f"may nest at most {MAX_NESTING} levels deep")
        if aliases > max_aliases:
            raise _Mistake(f"may have at most {max_aliases} aliases")


def _readings(term: str, entry: Any) -> dict[str, str]:
    given = dict(entry) if isinstance(entry, dict) else {ANY_LANGUAGE: entry}
    is_case_sensitive = yaml.SafeLoader.bool_values.get(str(given.pop(CASE_SENSITIVE, "false")).lower())
    if is_case_sensitive is None:
        raise _Mistake(f"must give {term!r} true or false as its {CASE_SENSITIVE}")
    if not given or not all(map(_is_text, given.values())):
        raise _Mistake(
            f"must give {term!r} a reading, or one for each language, as in `{{zh: ..., en: ...}}`"
        )
    readings = {CASE_SENSITIVE: "true"} if is_case_sensitive else {}
    for key, text in given.items():
        # A tag such as en-US stands for its language.
        language = ANY_LANGUAGE if key == "reading" else re.split("[-_]", key.lower())[0]
        if language in readings or language not in (ANY_LANGUAGE, *EMBEDDED_LANGUAGES):
            raise _Mistake(
                f"has {key!r} under {term!r}, which is not a language, or not a new one. "
                "Terms belong at the top level, each with a reading or with languages such as `en` and `zh`"
            )
        readings[language] = text.strip()
    return readings


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
