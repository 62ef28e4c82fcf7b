"""The options of the commands that run and check a server."""

import argparse
from pathlib import Path

from .common import DEFAULT, add_connection
from .gateway import add_guards


def add_serve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--repository", type=Path, required=True, help="the folder that export wrote")
    add("--host", default="127.0.0.1", help="there is no authentication (default: %(default)s)")
    add(
        "--monitor-host",
        default="",
        metavar="HOST",
        help="that of the metrics and health ports (default: --host)",
    )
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
    add_guards(gateway)


def add_doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repository", type=Path, help="check this exported repository too")
    parser.add_argument("--no-server", action="store_true", help="do not look for a running server")
    add_connection(parser, repeatable=True, can_serve=False)
