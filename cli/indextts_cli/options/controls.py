"""Makes an option, with its help, for each control in the table of inputs."""

import argparse
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from indextts_client.controls import CLIP_OF, CONTROLS, EMOTIONS

# How argparse reads each kind of value.
VALUE_OPTIONS: dict[str, dict[str, Any]] = {
    "STRING": {"metavar": "TEXT"},
    "CLIP": {"type": Path, "metavar": "CLIP"},
    "INT32": {"type": int, "metavar": "N"},
    "INT64": {"type": int, "metavar": "N"},
    "FP32": {"type": float, "metavar": "X"},
}
TEXT_CONTROLS = ("lang", "text_normalization", "max_text_tokens_per_segment")
METAVARS = {"lang": "CODE", "emo_vector": tuple(emotion.upper() for emotion in EMOTIONS)}


def add_controls(group: argparse._ArgumentGroup, without: Collection[str] = ()) -> None:
    # One option takes either a clip or a voice's name, so each such pair of controls shares it.
    add_voice = partial(group.add_argument, metavar="CLIP_OR_NAME")
    add_voice("--voice", help="1 to 15 s of speech, or a named voice (default: the server's)")
    add_voice("--emo-voice", "--emo-audio", help="the speech to take the emotion from")
    _add_glossary(group)
    skipped = {*CLIP_OF, *CLIP_OF.values(), "glossary", *without}
    for name, entry in CONTROLS.items():
        if name not in skipped and not entry.only_for_streams and not entry.is_text:
            _add_control(group, name)


def _add_glossary(group: argparse._ActionsContainer) -> None:
    group.add_argument("--glossary", type=Path, metavar="FILE", help="YAML of more terms and how to say them")


def add_text_controls(group: argparse._ActionsContainer) -> None:
    """Adds the controls that decide what is spoken."""
    _add_glossary(group)
    for name in TEXT_CONTROLS:
        _add_control(group, name)


def add_stream_controls(group: argparse._ArgumentGroup) -> None:
    for name, entry in CONTROLS.items():
        if entry.only_for_streams:
            _add_control(group, name)


def _add_control(group: argparse._ActionsContainer, name: str) -> None:
    """Adds a control's option. Left out, it stays None, so that the server's own default holds."""
    entry = CONTROLS[name]
    options: dict[str, Any]
    if entry.kind == "BOOL":
        options = {"action": argparse.BooleanOptionalAction if entry.default else "store_true"}
    else:
        options = dict(VALUE_OPTIONS[entry.kind])
    if entry.length > 1:
        options["nargs"] = entry.length
    if name in METAVARS:
        options["metavar"] = METAVARS[name]
    group.add_argument(_flag(name), default=None, help=_help(name), **options)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _help(name: str) -> str:
    entry = CONTROLS[name]
    text = entry.meaning[0].lower() + entry.meaning[1:]
    for other in CONTROLS:
        text = text.replace(f"`{other}`", _flag(other))
    facts = []
    if allowed := entry.describe_range():
        facts.append(allowed)
    if default := entry.describe_default():
        facts.append(f"default: {default}")
    if facts:
        text += f" ({'; '.join(facts)})"
    return text.replace("`", "").replace("%", "%%")  # argparse expands % in a help text.
