"""The `indextts-triton` command: it picks a subcommand, and turns its failure into one line."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from indextts_client.errors import IndexTTSError, Unreachable
from indextts_protocol import VERSION

from .errors import CommandError
from .options import dub, evaluate, export, gateway, loadtest, server, speech, voices


class Command(NamedTuple):
    """A subcommand. `function` runs it, as MODULE.FUNCTION within `commands`; by default it is NAME.run."""

    name: str
    summary: str
    add_options: Callable[[argparse.ArgumentParser], None]
    function: str = ""

    def run(self, arguments: argparse.Namespace) -> None:
        """Imports the command's module only now, so that --help does not wait for NumPy and gRPC."""
        module, function = (self.function or f"{self.name}.run").split(".")
        getattr(import_module(f".commands.{module}", __package__), function)(arguments)


COMMANDS = [
    Command("export", "turn an official checkpoint into a model repository", export.add_export),
    Command("serve", "run Triton on an exported repository", server.add_serve, "handover.serve"),
    Command("gateway", "put the OpenAI API and a web page in front of running servers", gateway.add_gateway),
    Command("new-key", "make a named key for the gateway", gateway.add_new_key, "new_key.run"),
    Command("speak", "turn text into an audio file or a stream", speech.add_speak),
    Command("read", "show what would be spoken for a text, without making audio", speech.add_read),
    Command("batch", "speak every line of a JSON Lines file or a script", speech.add_batch),
    Command("dub", "turn subtitles into one track, each cue on time", dub.add_dub),
    Command("voices", "list, change or download a server's named voices", voices.add_voices),
    Command("evaluate", "measure how well a server speaks, and compare settings", evaluate.add_evaluate),
    Command("loadtest", "find how many listeners a running server holds", loadtest.add_loadtest),
    Command("doctor", "check the GPU, the versions, a repository and the server", server.add_doctor),
]
NO_SERVER = "Start one with `indextts-triton serve`, and give --url its gRPC address as HOST:PORT."


def main() -> None:
    arguments = build_parser().parse_args()
    warnings.formatwarning = lambda message, *origin: f"warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A voice's name may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments.run(arguments)
    except BrokenPipeError:
        # Python would complain when it flushes the broken pipe at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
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
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        subparser = commands.add_parser(command.name, help=command.summary, description=command.summary)
        command.add_options(subparser)
        subparser.set_defaults(run=command.run)
    return parser
