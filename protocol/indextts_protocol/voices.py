"""What server and callers agree on about named voices: when names are the same, and how defaults are kept."""

import re
import unicodedata

DEFAULTS_NOTE = "defaults"  # A voice keeps its defaults in this one of its notes, as JSON.
LANGUAGE_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]{1,8})+", re.IGNORECASE)
LANGUAGES = {
    "chinese": "zh",
    "mandarin": "zh",
    "cmn": "zh",
    "english": "en",
    "japanese": "ja",
    "spanish": "es",
    "arabic": "ar",
    "german": "de",
    "french": "fr",
    "italian": "it",
    "korean": "ko",
    "portuguese": "pt",
    "russian": "ru",
}


def folded_name(name: str) -> str:
    """Folds away case, Unicode form and outer spaces. The store's file names hang on this, so it is fixed."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name.strip()).casefold())


def language_code(language: str) -> str:
    """Returns the `lang` for a default or a request that gives a code, a tag or an English name."""
    language = tag[1] if (tag := LANGUAGE_TAG.fullmatch(language)) else language
    return LANGUAGES.get(language.lower(), language)
