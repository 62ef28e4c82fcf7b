"""The `indextts-triton` command."""

import argparse
import io
import os
import signal
import sys
import warnings
from importlib.metadata import version

from .commands import options, server_options
from .errors import CommandError, IndexTTSError, Unreachable
from .evaluation.options import add_options as add_evaluate

COMMANDS = [
    ("export", "turn an official checkpoint into a model repository", server_options.add_export),
    ("serve", "run Triton on an exported repository", server_options.add_serve),
    ("gateway", "put the OpenAI API and a web page in front of running servers", server_options.add_gateway),
    ("speak", "turn text into an audio file or a stream", options.add_speak),
    ("batch", "speak every line of a JSON Lines file", options.add_batch),
    ("dub", "turn subtitles into one track, each cue on time", options.add_dub),
    ("voices", "list, register or delete a server's named voices", options.add_voices),
    ("evaluate", "measure how well a server speaks, and compare settings", add_evaluate),
    ("doctor", "check the GPU, the versions, a repository and the server", server_options.add_doctor),
]
NO_SERVER = "Start one with `indextts-triton serve`, and give --url its gRPC address as HOST:PORT."


def main() -> None:
    arguments = build_parser().parse_args()
    warnings.formatwarning = lambda message, *origin: f"warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a name that the terminal's encoding lacks.
    try:
        arguments.run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python would complain as it ends.
        sys.exit(128 + signal.SIGPIPE)
    except CommandError as error:
        _fail(str(error), error.exit_status)
    except Unreachable as error:
        _fail(f"{error}. {NO_SERVER}")
    except IndexTTSError as error:
        _fail(f"{error.status}: {error}")
    except OSError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _fail(message: str, status: int = 1) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "indextts-triton", description="Serve IndexTTS on Triton Inference Server."
    )
    parser.add_argument("--version", action="version", version=version("indextts-triton"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary, add_options in COMMANDS:
        add_options(commands.add_parser(name, help=summary, description=summary))
    return parser
