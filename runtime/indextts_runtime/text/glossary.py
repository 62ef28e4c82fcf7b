"""Reads glossaries, the YAML files that list terms and how to say them."""

from pathlib import Path

import yaml

from ..errors import SetupError

EXPORTED_GLOSSARY = "text_frontend/1/glossary.yaml"
ANY_LANGUAGE = "*"

# A glossary maps each term to its readings, by language.
Glossary = dict[str, dict[str, str]]


def read_glossary(path: Path) -> Glossary:
    try:
        # Given bytes, YAML finds the encoding. The base loader keeps `no` and `007` as text.
        entries = yaml.load(path.read_bytes(), Loader=yaml.BaseLoader) or {}
    except OSError as error:
        raise SetupError(f"cannot read the glossary {path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise SetupError(f"the glossary {path} is not YAML in UTF-8 or UTF-16: {cause}") from None
    if not isinstance(entries, dict):
        raise SetupError(f"the glossary {path} must map each term to its reading, as in `SQL: sequel`")

    glossary = {}
    for term, entry in entries.items():
        readings = entry if isinstance(entry, dict) else {ANY_LANGUAGE: entry}
        if not _is_text(term):
            raise SetupError(f"the glossary {path} has a term that is not text: {term!r}")
        if not readings or not all(map(_is_text, readings.values())):
            raise SetupError(
                f"the glossary {path} must give {term!r} a reading, or one for each language, "
                "as in `{zh: ..., en: ...}`"
            )
        glossary[term.strip()] = {language.lower(): text.strip() for language, text in readings.items()}
    return glossary


def merge_glossaries(base: Glossary, overrides: Glossary) -> Glossary:
    """Joins two glossaries. A term of `overrides` replaces the same term of `base`, in any letter case."""
    replaced = {term.lower() for term in overrides}
    return {term: entry for term, entry in base.items() if term.lower() not in replaced} | overrides


def _is_text(value: object) -> bool:
    if not isinstance(value, str) or not value.strip():
        return False
    # A YAML escape can spell a lone surrogate, which is no character.
    return not any("\ud800" <= character <= "\udfff" for character in value)
