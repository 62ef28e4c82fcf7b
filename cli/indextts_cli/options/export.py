"""The options of `export`."""

import argparse
import math
from pathlib import Path

from .common import DEFAULT, positive


def add_export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        choices=["2.5", "2", "2.0", "aligner", "chatterbox", "personaplex"],
        help="a version of IndexTTS, or a model to add to it (default: the IndexTTS in --checkpoint, or 2.5)",
    )
    add("--checkpoint", type=Path, metavar="DIR", help="an official model directory (default: download it)")
    add(
        "--revision",
        action="append",
        default=[],
        help="what to download in place of the pinned revisions: main for the newest of all, a revision of "
        "the model, or OWNER/NAME=REVISION for another repository; may be repeated",
    )
    add(
        "--out", type=Path, metavar="REPOSITORY", required=True, help="replaced only once the export is whole"
    )
    add(
        "--engine",
        choices=["auto", "onnxruntime", "tensorrt", "torch"],
        default="auto",
        help="auto is torch on a GPU and onnxruntime on a CPU, or the next if that one fails " + DEFAULT,
    )
    add(
        "--precision",
        choices=["auto", "float32", "float16", "bfloat16"],
        default="auto",
        help="auto is float16 on a GPU and float32 on a CPU " + DEFAULT,
    )
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="where it is to run " + DEFAULT)
    add(
        "--preset",
        choices=["exact", "int8", "fast", "fastest"],
        default="exact",
        help="int8 has 8-bit weights; fast also takes fewer flow steps; fastest also reuses the "
        "voice's prompt " + DEFAULT,
    )
    add("--emotion-text", action="store_true", help="add the Qwen model, for emo_text (1.2 GB)")
    add("--aligner", action="store_true", help="add Whisper, for word_timestamps and max_takes (0.3 GB)")
    add(
        "--aligner-checkpoint",
        default="",
        metavar="NAME_OR_DIR",
        help="another multilingual Whisper for --aligner, which it implies (default: openai/whisper-base)",
    )
    add(
        "--heads",
        type=positive,
        metavar="N",
        help="personaplex's attention heads, which its file omits (default: 16)",
    )
    add(
        "--skip-if-current",
        action="store_true",
        help="do nothing if --out was made from the same files and code",
    )
    add(
        "--refresh-parts",
        action="store_true",
        help="then export each other part of --out again, as it was, if it is stale",
    )
    _add_fine_tune(parser)


def _add_fine_tune(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "a fine-tune",
        "It is laid over the model. FILE and DIR may also be OWNER/NAME[/PATH][@REVISION] on the hub.",
    ).add_argument
    add("--gpt", default="", metavar="FILE", help="the talker's weights, or those of them that were trained")
    add("--tokenizer", default="", metavar="FILE", help="the vocabulary that it was trained with")
    add(
        "--adapter",
        action="append",
        default=[],
        metavar="DIR",
        help="a LoRA or DoRA adapter for the talker or the flow model, or its file; may be repeated",
    )
    add(
        "--adapter-strength",
        type=finite,
        action="append",
        default=[],
        metavar="X",
        help="0 is the base; give it once for all the adapters, or once for each (default: 1)",
    )
    add("--adapter-alpha", type=finite, metavar="X", help="the training's lora_alpha, if its files omit that")
    add(
        "--languages",
        type=lambda codes: codes.replace(",", " ").split(),
        default=[],
        metavar="CODES",
        help="those that it speaks, with its default first, such as vi,en (default: as config.yaml says)",
    )
    add(
        "--letter-case",
        choices=["upper", "lower", "keep"],
        help="the case of its training text (default: by the vocabulary and the language)",
    )


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value
