"""Reads what a checkpoint says of its text, in config.yaml or by the options that overrule that."""

import re

from indextts_runtime.manifest.fine_tune import LETTER_CASES, TRADITIONAL_CHINESE, FineTune

from ..errors import ExportError
from .config_file import ConfigFile


def declared_languages(options: FineTune, config: ConfigFile) -> list[str]:
    """Returns the codes with the default first. A tag such as `vi-VN` stands for its language."""
    return list(dict.fromkeys(map(_code, options.languages or _listed(config))))


def declared_case(options: FineTune, config: ConfigFile) -> str:
    case = options.letter_case or config.get("letter_case", "")
    if case not in ("", *LETTER_CASES):
        raise ExportError(f"{config.path}: 'letter_case' must be {', '.join(LETTER_CASES)}, not {case!r}")
    return str(case)


def _listed(config: ConfigFile) -> list[object]:
    listed, default = config.get("languages", None) or [], config.get("default_language", None)
    tags = listed if isinstance(listed, list) else re.split("[, ]+", str(listed))
    return tags if default is None else [default, *tags]


def _code(tag: object) -> str:
    # They are imported here, as the GPU check runs where the text's packages are not installed.
    from indextts_runtime.text.languages import EMBEDDED_LANGUAGES
    from indextts_runtime.text.locales.data import has_locale

    written = "no" if tag is False else str(tag).lower().replace("_", "-")  # YAML reads Norwegian as false.
    if written in (TRADITIONAL_CHINESE, "zh-tw", "zh-hk"):
        return TRADITIONAL_CHINESE
    code = written.partition("-")[0]
    if code not in EMBEDDED_LANGUAGES and not has_locale(code):
        raise ExportError(f"{tag!r} is not the code of a language, such as vi, ja, hi or tr")
    return code
