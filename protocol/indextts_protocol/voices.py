"""Decides when two names mean the same voice."""

import unicodedata


def folded_name(name: str) -> str:
    """Folds away case, Unicode form and outer spaces. The store's file names hang on this, so it is fixed."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name.strip()).casefold())
