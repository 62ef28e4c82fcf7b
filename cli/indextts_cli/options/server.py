"""The options of the commands that make, run and check a server."""

import argparse
import os
import shlex
from pathlib import Path

from .common import DEFAULT, add_connection, add_defaults, positive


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


def add_serve(parser: argparse.ArgumentParser) -> None:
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
    add(
        "--default-voice",
        metavar="CLIP",
        help="the voice of requests without one (default: the sample voice)",
    )
    add(
        "--voices-dir",
        metavar="DIR",
        help="the folder of named voices (default: ~/.local/share/indextts-triton/voices)",
    )
    add("--glossary", metavar="FILE", help="YAML of terms and how to say them")
    add("--device", help="cpu, cuda or cuda:N (default: the one it was exported for)")
    add("--emotion-device", metavar="DEVICE", help="the device of the Qwen emotion model (default: cpu)")
    add(
        "--device-memory-mb",
        type=int,
        metavar="N",
        help="bound of all GPU memory (default: all that is free)",
    )
    add("--fusion", choices=["auto", "on", "off"], help="fused kernels (default: auto, which is on a GPU)")
    add("--kv-cache-mb", type=int, metavar="N", help="bound of the decoder's cache (default: 5120)")
    add(
        "--max-sequences",
        type=int,
        metavar="N",
        help="most segments that decode at once (default: as many as the KV cache suits)",
    )
    add("--voice-cache-mb", type=int, metavar="N", help="bound of the cache of encoded clips (default: 256)")
    add("--prompt-cache-mb", type=int, metavar="N", help="bound of fastest's cache of prompts (default: 768)")
    add("--threads", type=int, metavar="N", help="threads for each model (default: one for each core)")
    add(
        "--max-requests",
        type=int,
        metavar="N",
        help="most requests that run at once, whole and streamed each (default: 128)",
    )
    add(
        "--max-queue",
        type=int,
        metavar="N",
        help="most requests that wait; any more are refused (default: 128)",
    )
    add("--max-streams", type=int, metavar="N", help="most live streams at once (default: as measured)")
    add(
        "--timeout-seconds", type=int, metavar="N", help="longest that a request may take (default: no limit)"
    )
    add(
        "--answer-buffer-mb",
        type=int,
        metavar="N",
        help="bound of the answers that Triton holds, and of the gateway's (default: 2048)",
    )
    add(
        "--stall-seconds",
        type=int,
        metavar="N",
        help="restart after this long without progress; 0 is never (default: 30)",
    )
    add("--drain-seconds", type=int, metavar="N", help="how long SIGTERM waits for requests (default: 600)")
    add("--triton-home", metavar="DIR", help="an installed Triton (default: the nvidia-pytriton wheel's)")
    add("--verbose", action="store_true", help="show Triton's own log")
    add("--notify-fd", type=int, help=argparse.SUPPRESS)  # See local_server.py.
    gateway = parser.add_argument_group("gateway")
    gateway.add_argument("--gateway", action="store_true", help="also run the OpenAI API and the web page")
    gateway.add_argument("--gateway-port", type=int, default=8080, metavar="PORT", help=DEFAULT)
    _add_guards(gateway)


def add_gateway(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help=DEFAULT)
    parser.add_argument("--port", type=int, default=8080, help="0 takes a free one " + DEFAULT)
    parser.add_argument(
        "--answer-buffer-mb",
        type=positive,
        default=2048,
        metavar="N",
        help="bound of the long answers in temporary files " + DEFAULT,
    )
    # These two are for `serve --gateway`; see commands/kept_gateway.py.
    parser.add_argument("--stop-with-stdin", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--notify-fd", type=int, help=argparse.SUPPRESS)
    _add_guards(parser)
    add_connection(parser, repeatable=True, can_serve=False)


def add_doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repository", type=Path, help="check this exported repository too")
    parser.add_argument("--no-server", action="store_true", help="do not look for a running server")
    add_connection(parser, repeatable=True, can_serve=False)


def _add_guards(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--api-key",
        default=os.environ.get("INDEXTTS_API_KEY"),
        metavar="KEY",
        help="the key for callers (default: $INDEXTTS_API_KEY, which other users cannot see; or none)",
    )
    group.add_argument(
        "--allow-host",
        action="append",
        default=os.environ.get("INDEXTTS_ALLOW_HOSTS", "").replace(",", " ").split(),
        metavar="NAME",
        help="a public name by which it is reached (default: $INDEXTTS_ALLOW_HOSTS)",
    )
    group.add_argument(
        "--allow-origin",
        action="append",
        default=os.environ.get("INDEXTTS_ALLOW_ORIGINS", "").replace(",", " ").split(),
        metavar="URL",
        help="a site whose pages may call it, such as https://app.example (default: $INDEXTTS_ALLOW_ORIGINS)",
    )
    add_defaults(
        group, shlex.split(os.environ.get("INDEXTTS_DEFAULTS", "")), " (default: $INDEXTTS_DEFAULTS)"
    )
    group.add_argument("--max-body-mb", type=positive, default=40, metavar="N", help=DEFAULT)
