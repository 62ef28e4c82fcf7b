"""Takes the styling out of a cue's text."""

import html
import re
from itertools import accumulate
from statistics import fmean

from .cue import STYLE_CHANGE, Cue

VOICE_TAG = re.compile(r"<v(?:\.[^\s>]*)?\s+([^<>]+)>")
RUBY = re.compile(r"<(r[tp])\b.*?(?:</\1>|(?=</ruby>)|$)", re.IGNORECASE)
LINE_BREAK = re.compile(r"(?i:<br\s*/?>)|\\N")
HARD_SPACE = re.compile(r"(?<!:)\\h")  # After a colon it is a path's.
# Only styling is matched. The server's own <break/> and <word|reading> pass, as does "a < b".
TAG = re.compile(
    r"""
    </? (?: [bisuvc] | font | span | lang | ruby | rb | em | strong | su[bp] | small | big
        | bold | italic | underline )
        (?: [.\s] [^<>|]* )? >
    | < \s* /? \s* [bisu] \s* >    # Machine translation puts spaces into tags.
    | < [\d:.]+ >           # WebVTT's timestamps
    | \{ \\ [^{}]* \}       # SubStation's overrides, such as {\an8}
    | \{ /? [biu] \}
    | \{ [cfsy] : [^{}\s]* \}      # MicroDVD's, such as {y:i}
    | \x1b \[ [\d;]* m      # A terminal's colours
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Each marks a change of speaker. A minus sign before a digit stays.
SPEAKER_MARK = re.compile(r"^(?:[-–—]\s*(?![\d\s])|[-–—]\s+|>>+\s*)")
INVISIBLE = re.compile("[\0\u200e\u200f\u202a-\u202e]")  # These are NUL and the marks of direction.


def strip_styling(cue: Cue) -> None:
    """Leaves the cue its plain lines, and notes its speakers and its highlight."""
    marked = "\n".join(cue.lines)
    cue.speakers += [html.unescape(name).strip() for name in VOICE_TAG.findall(marked)]
    runs = TAG.sub(STYLE_CHANGE, RUBY.sub("", marked)).split(STYLE_CHANGE)
    cue.highlight = _highlight(runs)
    plain = INVISIBLE.sub("", html.unescape(HARD_SPACE.sub(" ", LINE_BREAK.sub("\n", "".join(runs)))))
    lines = (SPEAKER_MARK.sub("", line.strip()) for line in plain.split("\n"))
    cue.lines = [line for line in lines if line]


def _highlight(runs: list[str]) -> tuple[float, ...]:
    *changes, letters = accumulate(sum(map(str.isalnum, run)) for run in runs)
    inner = set(changes) - {0, letters}
    # Two words have one change between them whichever is lit, so the tags at the ends tell which.
    return (fmean(inner), changes.count(letters) - changes.count(0)) if inner else ()
