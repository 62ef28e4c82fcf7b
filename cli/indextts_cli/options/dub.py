"""The options of `dub`."""

import argparse
import math
from pathlib import Path

from .common import DEFAULT
from .speech import AUDIO_FILE, STATUSES, add_bulk, add_repeatable


def add_dub(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Run it again, and only the cues that changed are spoken. {STATUSES}, 5 a cue overruns."
    add = parser.add_argument
    add("file", type=Path, metavar="SUBTITLES", help="SRT, WebVTT, ASS, SSA, TTML, SAMI, SBV or LRC")
    add("-o", "--output", type=Path, default=Path("dub.wav"), help=f"{AUDIO_FILE} {DEFAULT}")
    add("--sheet", type=Path, metavar="FILE", help="CSV or JSON Lines with a cue's voice, emotion and seed")
    add_repeatable(parser, "--retake", "CUE", "speak this cue again with a new seed")
    add(
        "--max-speed",
        type=float,
        default=2.0,
        metavar="X",
        help=f"the most that a cue is sped up, 1 to 2 {DEFAULT}",
    )
    add_repeatable(parser, "--speaker", "NAME=VOICE", "a clip or a named voice for all their cues")
    add(
        "--run-on",
        type=float,
        nargs="?",
        const=math.inf,
        default=0,
        metavar="SECONDS",
        help="let a cue run on into the silence after it, for at most so long",
    )
    add(
        "--join-sentences",
        action="store_true",
        help="speak a sentence that runs over several cues in one take",
    )
    add("--all-languages", action="store_true", help="speak all of a bilingual file; else --lang chooses one")
    add_repeatable(parser, "--style", "NAME", "speak only the cues of this style of ASS, or class of SAMI")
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
    add_bulk(parser, without=("target_seconds",))
