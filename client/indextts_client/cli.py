"""The `indextts-triton` command."""

import argparse
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from . import handover
from .controls import CONTROLS
from .errors import CommandError

DEFAULT = "(default: %(default)s)"
URL: dict[str, Any] = {"default": "127.0.0.1:8001", "metavar": "HOST:PORT", "help": f"gRPC address {DEFAULT}"}


def main() -> None:
    arguments = build_parser().parse_args()
    try:
        arguments.run(arguments)
    except (CommandError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "indextts-triton", description="Serve IndexTTS on Triton Inference Server."
    )
    parser.add_argument("--version", action="version", version=version("indextts-triton"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary, add_options in [
        ("export", "turn an official checkpoint into a model repository", _add_export),
        ("serve", "run Triton on an exported repository", _add_serve),
        ("speak", "write speech to a WAV file", _add_speak),
        ("voices", "list, register or delete a server's named voices", _add_voices),
    ]:
        add_options(commands.add_parser(name, help=summary, description=summary))
    return parser


def _add_export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", choices=["2.5", "2", "2.0"], help="(default: what --checkpoint holds, or 2.5)")
    add("--checkpoint", type=Path, metavar="DIR", help="an official model directory (default: download it)")
    add(
        "--out", type=Path, metavar="REPOSITORY", required=True, help="replaced only once the export is whole"
    )
    add("--engine", choices=["onnxruntime", "tensorrt", "torch"], default="onnxruntime", help=DEFAULT)
    add("--precision", choices=["float32", "float16", "bfloat16"], default="float32", help=DEFAULT)
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="where it is to run " + DEFAULT)
    add(
        "--preset",
        choices=["exact", "int8", "fast"],
        default="exact",
        help="int8 has 8-bit weights, for a CPU; fast also takes fewer flow steps " + DEFAULT,
    )
    add("--emotion-text", action="store_true", help="add the Qwen model, for emo_text (1.2 GB)")
    add(
        "--skip-if-current",
        action="store_true",
        help="do nothing if --out was made from the same files and code",
    )
    parser.set_defaults(run=handover.export)


def _add_serve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--repository", type=Path, required=True, help="the folder that export wrote")
    add("--host", default="127.0.0.1", help="there is no authentication (default: %(default)s)")
    for name, port in {"http": 8000, "grpc": 8001, "metrics": 8002, "health": 0}.items():
        add(
            f"--{name}-port",
            type=int,
            default=port,
            metavar="PORT",
            help="0 takes a free one (default: %(default)s)",
        )
    add("--default-voice", metavar="CLIP", help="for requests without a voice (default: the sample voice)")
    add(
        "--voices-dir", metavar="DIR", help="of named voices (default: ~/.local/share/indextts-triton/voices)"
    )
    add("--glossary", metavar="FILE", help="YAML of terms and how to say them")
    add("--device", help="cpu, cuda or cuda:N (default: the one it was exported for)")
    add("--emotion-device", metavar="DEVICE", help="for the Qwen emotion model (default: cpu)")
    add("--device-memory-mb", type=int, metavar="N", help="bound of all GPU memory (default: the card's)")
    add("--kv-cache-mb", type=int, metavar="N", help="bound of the decoder's cache (default: 5120)")
    add("--max-sequences", type=int, metavar="N", help="most segments that decode at once (default: 32)")
    add("--voice-cache-mb", type=int, metavar="N", help="bound of the cache of encoded clips (default: 256)")
    add("--threads", type=int, metavar="N", help="for each model (default: one for each core)")
    add("--max-requests", type=int, metavar="N", help="that run at once, of each kind (default: 128)")
    add("--max-queue", type=int, metavar="N", help="that wait; any more are refused (default: 128)")
    add(
        "--timeout-seconds", type=int, metavar="N", help="longest that a request may take (default: no limit)"
    )
    add("--answer-buffer-mb", type=int, metavar="N", help="for answers that Triton holds (default: 2048)")
    add("--drain-seconds", type=int, metavar="N", help="how long SIGTERM waits for requests (default: 600)")
    add("--triton-home", metavar="DIR", help="an installed Triton (default: the nvidia-pytriton wheel's)")
    add("--verbose", action="store_true", help="show Triton's own log")
    parser.set_defaults(run=handover.serve)


def _add_speak(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", metavar="TEXT")
    add(
        "--voice",
        metavar="CLIP_OR_NAME",
        help="1 to 15 s of speech, or a named voice (default: the server's)",
    )
    add("-o", "--output", type=Path, default=Path("out.wav"), help="(default: %(default)s)")
    server = parser.add_mutually_exclusive_group().add_argument
    server("--url", **URL)
    server("--repository", type=Path, help="start a server on this repository, and stop it afterwards")

    control = parser.add_argument_group("controls").add_argument
    control("--emo-voice", "--emo-audio", metavar="CLIP_OR_NAME", help="to take the emotion from")
    control("--emo-text", metavar="TEXT", help="a description of the emotion")
    control("--use-emo-text", action="store_true", help="take the emotion from the text that is spoken")
    control("--use-random", action="store_true", help="take each emotion from a random speaker")
    emotions = ("HAPPY", "ANGRY", "SAD", "AFRAID", "DISGUSTED", "MELANCHOLIC", "SURPRISED", "CALM")
    control("--emo-vector", type=float, nargs=len(emotions), metavar=emotions, help="each 0 to 1.2")
    for entry in CONTROLS:
        kind, metavar = {"BYTES": (str, "CODE"), "FP32": (float, "X")}.get(entry.datatype, (int, "N"))
        control("--" + entry.name.replace("_", "-"), type=kind, metavar=metavar, help=entry.help)
    control("--text-normalization", action=argparse.BooleanOptionalAction, help="(default: on)")
    parser.set_defaults(run=_speak)


def _add_voices(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show every voice")
    register = actions.add_parser("register", help="add a voice, or replace the one of that name")
    delete = actions.add_parser("delete", help="remove a voice")
    for action in (register, delete):
        action.add_argument("name", metavar="NAME")
    register.add_argument("audio", type=Path, metavar="CLIP", help="1 to 15 s of speech")
    register.add_argument("--description", metavar="TEXT")
    for action in (listing, register, delete):
        action.add_argument("--url", **URL)
    parser.set_defaults(run=_voices)


def _voices(arguments: argparse.Namespace) -> None:
    from .voices import voices

    voices(arguments)


def _speak(arguments: argparse.Namespace) -> None:
    from .speak import speak  # Here, so that --help does not wait for gRPC to load.

    speak(arguments)
