"""The options of the commands that have a server speak, and of `voices`."""

import argparse
import math
from pathlib import Path
from typing import get_args

from indextts_client.audio.formats import CONTAINERS, EXTENSIONS, Encoding

from .common import DEFAULT, add_connection, add_defaults, positive
from .controls import add_controls, add_stream_controls, add_text_controls

AUDIO_FILE = f"its extension gives the format: {', '.join(EXTENSIONS)}"
STATUSES = "Exit status: 1 bad input, 2 a missing file or voice, 3 no server, 4 the server failed"


def _add_text(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group().add_argument
    source("text", nargs="?", metavar="TEXT", help="(default: standard input)")
    source("-f", "--file", type=Path, help="read the text from this file, which may be markdown or HTML")


def add_read(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It asks the server, whose glossary then counts. If none is named or running, it reads here."
    )
    _add_text(parser)
    parser.add_argument("--text-encoding", metavar="NAME", help="the encoding of the file, such as cp1252")
    add_text_controls(parser)
    parser.add_argument(
        "--repository", type=Path, help="read here, with this repository's vocabulary and glossary"
    )
    add_connection(parser, can_serve=False)


def add_speak(parser: argparse.ArgumentParser) -> None:
    _add_text(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("out.wav"), help=f"{AUDIO_FILE}; - streams it {DEFAULT}")
    add(
        "--subtitles",
        type=Path,
        metavar="FILE",
        help="also write a .srt or .vtt: a cue for each segment, or short ones with --word-timestamps",
    )
    _add_speech(parser)
    streaming = parser.add_argument_group("streaming, with -o -")
    streaming.add_argument("--format", choices=CONTAINERS, help="(default: wav)")
    add_stream_controls(streaming)
    add_connection(parser)


def add_batch(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Run it again to resume: finished lines are kept. {STATUSES}."
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("file", nargs="?", type=Path, metavar="FILE", help='a line is {"text": "Hi.", "output": "hi.wav"}')
    source("--batch-file", type=Path, metavar="FILE", help="the same as FILE")
    place = parser.add_mutually_exclusive_group().add_argument
    place("--output-dir", type=Path, metavar="DIR", help="for 0001.wav and so on, in place of each output")
    place("--concat", action="store_true", help="join all lines into --output")
    add = parser.add_argument
    add("--output-prefix", metavar="NAME", help="with --output-dir: NAME-0001.wav")
    add("--format", choices=CONTAINERS, help="with --output-dir (default: wav)")
    add("-o", "--output", type=Path, help=f"with --concat; {AUDIO_FILE}")
    add(
        "--subtitles",
        metavar="KIND",
        help="srt or vtt, to write beside each output; with --concat, or a file",
    )
    _add_repeatable(parser, "--retake", "LINE", "give a new seed to this line number or output")
    add(
        "--force",
        action="store_true",
        help="replace files that batch did not write, and takes of another model",
    )
    _add_bulk(parser)


def add_dub(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Run it again, and only the cues that changed are spoken. {STATUSES}, 5 a cue overruns."
    add = parser.add_argument
    add("file", type=Path, metavar="SUBTITLES", help="SRT, WebVTT, ASS, SSA, TTML or SAMI")
    add("-o", "--output", type=Path, default=Path("dub.wav"), help=f"{AUDIO_FILE} {DEFAULT}")
    add("--sheet", type=Path, metavar="FILE", help="CSV or JSON Lines with a cue's voice, emotion and seed")
    _add_repeatable(parser, "--retake", "CUE", "speak this cue again with a new seed")
    add(
        "--max-speed",
        type=float,
        default=2.0,
        metavar="X",
        help=f"the most that a cue is sped up, 1 to 2 {DEFAULT}",
    )
    _add_repeatable(parser, "--speaker", "NAME=VOICE", "a clip or a named voice for all their cues")
    add(
        "--run-on",
        type=float,
        nargs="?",
        const=math.inf,
        default=0,
        metavar="SECONDS",
        help="let a cue run on into the silence after it, for at most so long",
    )
    add("--skip-notes", action="store_true", help="leave out what is in brackets or between music notes")
    add(
        "--start",
        metavar="TIMECODE",
        help="where the track starts (default: 0, or 10:00:00 if all cues are later)",
    )
    add(
        "--force",
        action="store_true",
        help="replace a track that dub did not write, and takes of another model",
    )
    _add_bulk(parser, without=("target_seconds",))


def add_voices(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show every voice")
    register = actions.add_parser("register", help="add a voice, or replace the one of that name and keep it")
    edit = actions.add_parser("edit", help="change a voice's description, consent or defaults")
    restore = actions.add_parser("restore", help="bring back the voice that this one replaced")
    download = actions.add_parser("download", help="save a voice's clip")
    delete = actions.add_parser("delete", help="erase a voice, and all that it replaced")
    for action in (register, edit, restore, download, delete):
        action.add_argument("name", metavar="NAME")
    register.add_argument("audio", type=Path, metavar="CLIP", help="1 to 15 s of speech")
    register.add_argument("--no-replace", action="store_true", help="fail if the name is taken")
    for action in (register, edit):
        action.add_argument("--description", metavar="TEXT")
        action.add_argument("--consent", metavar="TEXT", help="who agreed to this voice's use")
    add_defaults(register, [])
    add_defaults(edit, [], "; NAME= removes one")
    download.add_argument("-o", "--output", type=Path, required=True, help="a file that is not there yet")
    for action in (listing, register, edit, restore, download, delete):
        add_connection(action, can_serve=False)


def _add_repeatable(parser: argparse.ArgumentParser, flag: str, metavar: str, meaning: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)


def _add_bulk(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    add = parser.add_argument
    add("--concurrency", type=positive, default=8, metavar="N", help=f"requests at once {DEFAULT}")
    add("--takes", type=Path, metavar="DIR", help="where the takes are kept (default: beside the output)")
    add("--dry-run", action="store_true", help="check everything, and speak nothing")
    _add_speech(parser, without)
    add_connection(parser, repeatable=True)


def _add_speech(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    add = parser.add_argument
    add(
        "--text-encoding",
        metavar="NAME",
        help="the encoding of the files that are not in Unicode (default: detect it for each)",
    )

    add = parser.add_argument_group("audio").add_argument
    add("--sample-rate", type=int, metavar="HZ", help="8000 to 48000 (default: 22050; mu-law and A-law 8000)")
    add(
        "--encoding",
        choices=get_args(Encoding),
        help="the samples of WAV, FLAC and raw audio (default: pcm16)",
    )
    add("--loudness", type=float, metavar="LUFS", help="such as -23 or -16 (default: as spoken)")
    add(
        "--peak",
        type=float,
        metavar="DB",
        help="the ceiling of the peaks, such as -3 (default: -1 with --loudness)",
    )
    add(
        "--bit-rate",
        type=_kilobits,
        metavar="KBITS",
        help="of MP3, AAC or Opus, such as 192 (default: 4 bits a sample)",
    )

    add = parser.add_argument_group("upstream's names for the emotion").add_argument
    add("--emotion-audio", metavar="CLIP", help="as --emo-voice")
    add("--emotion-text", metavar="TEXT", help="as --emo-text")
    add("--emotion-vector", metavar="LIST", help="8 numbers with commas between them, together at most 0.8")
    add("--emotion-weight", metavar="X", help="as --emo-alpha")

    add_controls(parser.add_argument_group("controls"), without)


def _kilobits(text: str) -> int:
    return int(text.lower().removesuffix("k"))
