"""Times the text front end on repetitive texts, at a quarter of the longest length and at all of it."""

import argparse
import time

from indextts_runtime.text.frontend import MAX_CHARACTERS, spoken_form
from indextts_runtime.text.lexicon import LANGUAGES

PROSE = "The ferry leaves at 10:30 on May 4, and a **return** ticket is $12.50. "
# Each of these has been slow in some parser or pattern.
PIECES = [
    *"1a*[<$`>|-.,/\\(_~#@", "1 ", "1,", "1.", "1-", "1/", "1:", "a.", "a-", "I ", "[1]", "[a](", "![",
    "<a ", "<!--", "<sub>1", "</sub>", "$x$", "$1 ", "\\(", "\\begin{a}", "*a ", "- a\n", "| a ",
    "|a|\n", "\n", "[^a]", "1,000", " ",
]  # fmt: skip


def seconds(piece: str, language: str, length: int) -> float:
    text = "Go " + (piece * length)[: length - 3]
    began = time.process_time()
    spoken_form(text, language, {}, [])
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES, default=LANGUAGES)
    parser.add_argument("--characters", type=int, default=MAX_CHARACTERS, help="(default: %(default)s)")
    options = parser.parse_args()
    length = options.characters
    print(
        f"| Language | Prose, s | Slowest text, s | Steepest growth for 4 times the text |\n{'| --- ' * 4}|"
    )
    for language in options.languages:
        seconds(PROSE, language, len(PROSE))  # This loads the grammars.
        long = {piece: seconds(piece, language, length) for piece in PIECES}
        growth = {
            piece: took / seconds(piece, language, length // 4)
            for piece, took in long.items()
            if took >= max(long.values()) / 10  # Shorter times are mostly noise.
        }
        slowest, steepest = max(long, key=long.__getitem__), max(growth, key=growth.__getitem__)
        cells = [
            f"{seconds(PROSE, language, length):.2f}",
            f"{long[slowest]:.1f} ({slowest!r})",
            f"{growth[steepest]:.1f} ({steepest!r})",
        ]
        print(f"| {language} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
