"""Reads the keys that say how a line or a cue is spoken. They are upstream's, with three more."""

import math
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from indextts_client.controls import CONTROLS, EMOTION_SOURCES, EMOTIONS, MAX_SEED
from indextts_protocol.table import MAX_EMOTION_SUM

from ..errors import CommandError
from ..files.user_paths import clip_or_name

EMOTION_KEYS = ("emotion_audio", "emotion_text", "emotion_vector")
KEYS = ("voice", *EMOTION_KEYS, "emotion_weight", "seed", "lang", "duration_factor")


def check_keys(values: dict[str, Any], own_keys: tuple[str, ...]) -> None:
    known = [*own_keys, *KEYS]
    for key in values:
        if key not in known:
            near = get_close_matches(key, known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}"
            raise CommandError(f"there is no key {key!r}; {hint}")


def row_controls(values: dict[str, Any], defaults: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns the command line's controls as a row overrides them. The row's paths start from `folder`."""
    controls = dict(defaults)
    if "voice" in values:
        controls = _without(controls, "voice", "ref_audio")
        controls |= clip_or_name("voice", string_at(values, "voice"), folder)
    if sources := [key for key in EMOTION_KEYS if key in values]:
        if len(sources) > 1:
            raise CommandError(f"give only one of {' and '.join(sources)}")
        controls = _without(controls, *EMOTION_SOURCES) | _emotion(values, sources[0], folder)
    if "emotion_weight" in values:
        if not set(EMOTION_SOURCES) & set(controls):
            raise CommandError(f"emotion_weight needs one of {', '.join(EMOTION_KEYS)}")
        controls["emo_alpha"] = _control(values, "emotion_weight", "emo_alpha")
    if "duration_factor" in values:
        controls["duration_factor"] = _control(values, "duration_factor", "duration_factor")
    if "seed" in values:
        controls["seed"] = whole_number(values["seed"], "seed", MAX_SEED)
    if "lang" in values:
        controls["lang"] = string_at(values, "lang")
    return controls


def option_controls(values: dict[str, Any], controls: dict[str, Any]) -> dict[str, Any]:
    """Adds upstream's --emotion-* options, which are a row's keys. The weight serves every row."""
    if set(values) & set(EMOTION_KEYS) and set(controls) & set(EMOTION_SOURCES):
        raise CommandError("give only one source of emotion")
    if "emotion_weight" in values:
        controls = controls | {"emo_alpha": _control(values, "emotion_weight", "emo_alpha")}
    return row_controls(_without(values, "emotion_weight"), controls, Path())


def string_at(values: dict[str, Any], key: str) -> str:
    if not isinstance(values[key], str) or not values[key].strip():
        raise CommandError(f"{key} must be a string that is not empty")
    if "\0" in values[key]:
        raise CommandError(f"{key} has a zero character")
    return str(values[key].strip())


def number(value: Any, key: str, low: float, high: float) -> float:
    try:
        result = math.nan if isinstance(value, bool) else float(_with_point(value))
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not low <= result <= high:
        raise CommandError(f"{key} must be a number from {low} to {high}, not {value!r}")
    return result


def whole_number(value: Any, key: str, high: int) -> int:
    """Reads a whole number. A spreadsheet may write 7.0 for seven, but 7.000 for seven thousand."""
    result = number(value, key, 0, high)
    if not result.is_integer() or str(value).endswith((".000", ",000")):
        raise CommandError(f"{key} must be a whole number in plain digits, not {value!r}")
    return int(result)


def _control(values: dict[str, Any], key: str, control: str) -> float:
    """Reads the number under `key`, which must be in the range of the control that it sets."""
    return number(values[key], key, CONTROLS[control].low, CONTROLS[control].high)


def _emotion(values: dict[str, Any], source: str, folder: Path) -> dict[str, Any]:
    if source == "emotion_audio":
        return clip_or_name("emo_voice", string_at(values, source), folder)
    if source == "emotion_text":
        return {"emo_text": string_at(values, source)}
    given = values[source]
    if isinstance(given, str):
        # Where commas are the decimal marks, semicolons or spaces divide the numbers.
        apart = re.split(r",?[;\s]+", given.strip("[] "))
        given = apart if len(apart) == len(EMOTIONS) else given.strip("[] ").split(",")
    if not isinstance(given, list) or len(given) != len(EMOTIONS):
        raise CommandError(f"emotion_vector must be {len(EMOTIONS)} numbers: {', '.join(EMOTIONS)}")
    weights = [number(weight, "each of emotion_vector", 0, 1) for weight in given]
    if round(sum(weights), 9) > MAX_EMOTION_SUM:
        raise CommandError(f"emotion_vector may add up to at most {MAX_EMOTION_SUM}, not {sum(weights):g}")
    return {"emo_vector": weights}


def _with_point(value: Any) -> Any:
    return value.replace(",", ".") if isinstance(value, str) else value


def _without(controls: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in controls.items() if name not in names}
