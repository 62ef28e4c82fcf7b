"""The options of `read`, `speak` and `batch`, some of which `dub` shares."""

import argparse
from pathlib import Path
from typing import get_args

from indextts_client.audio.formats import CONTAINERS, EXTENSIONS, Encoding

from .common import DEFAULT, add_connection, add_label, positive
from .controls import add_controls, add_stream_controls, add_text_controls

AUDIO_FILE = f"its extension gives the format: {', '.join(EXTENSIONS)}"
STATUSES = "Exit status: 1 bad input, 2 a missing file or voice, 3 no server, 4 the server failed"
SCRIPT = "a dialogue, with lines such as Ann: Hello., Ann (angry): Leave! or [Ann] Hello."
CONCURRENCY = 8


def _add_text(parser: argparse.ArgumentParser, takes_script: bool = False) -> None:
    source = parser.add_mutually_exclusive_group().add_argument
    source("text", nargs="?", metavar="TEXT", help="(default: standard input)")
    source("-f", "--file", type=Path, help="read the text from this file, which may be markdown or HTML")
    if takes_script:
        source("--script", type=Path, metavar="FILE", help=SCRIPT)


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
    _add_text(parser, takes_script=True)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("out.wav"), help=f"{AUDIO_FILE}; - streams it {DEFAULT}")
    add(
        "--subtitles",
        type=Path,
        metavar="FILE",
        help="also write a .srt or .vtt: a cue for each segment, or short ones with --word-timestamps",
    )
    _add_speakers(parser)
    add_repeatable(parser, "--retake", "LINE", "give a new seed to this line number of the script")
    parser.set_defaults(concurrency=CONCURRENCY)
    add(
        "--takes",
        type=Path,
        metavar="DIR",
        help="where a script's takes are kept (default: beside the output)",
    )
    add("--force", action="store_true", help="with --script, replace the takes of another model")
    add("--dry-run", action="store_true", help="with --script, check everything, and speak nothing")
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
    source("--script", type=Path, metavar="FILE", help=SCRIPT)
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
    _add_speakers(parser)
    add_repeatable(parser, "--retake", "LINE", "give a new seed to this line number or output")
    add(
        "--force",
        action="store_true",
        help="replace files that batch did not write, and takes of another model",
    )
    add_bulk(parser)


def _add_speakers(parser: argparse.ArgumentParser) -> None:
    meaning = "a clip or a named voice for all their lines (default: the voice that has their name)"
    add_repeatable(parser, "--speaker", "NAME=VOICE", meaning)
    parser.add_argument(
        "--subtitle-names", action="store_true", help="say who speaks in SRT too, as WebVTT does"
    )


def add_repeatable(parser: argparse.ArgumentParser, flag: str, metavar: str, meaning: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)


def add_bulk(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    add = parser.add_argument
    add("--concurrency", type=positive, default=CONCURRENCY, metavar="N", help=f"requests at once {DEFAULT}")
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

    add = (audio := parser.add_argument_group("audio")).add_argument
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

    add_label(audio)

    add = parser.add_argument_group("upstream's names for the emotion").add_argument
    add("--emotion-audio", metavar="CLIP", help="as --emo-voice")
    add("--emotion-text", metavar="TEXT", help="as --emo-text")
    add("--emotion-vector", metavar="LIST", help="8 numbers with commas between them, together at most 0.8")
    add("--emotion-weight", metavar="X", help="as --emo-alpha")

    add_controls(parser.add_argument_group("controls"), without)


def _kilobits(text: str) -> int:
    return int(text.lower().removesuffix("k"))
