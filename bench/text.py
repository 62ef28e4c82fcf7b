"""Searches for the slowest texts and glossaries, and times how long a short request waits beside them."""

import argparse
import json
import random
import statistics
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from indextts_cli.local_server import local_server
from indextts_client import Client, IndexTTSError
from indextts_protocol.table import TABLE
from indextts_runtime.errors import InvalidInput
from indextts_runtime.text.frontend import MAX_CHARACTERS, TextPreparer
from indextts_runtime.text.lexicon import LANGUAGES
from indextts_runtime.text.tokenize.byte_pairs import BytePairs
from testkit.conformance.kit import KIT

PROSE = "The ferry leaves at 10:30 on May 4, and a **return** ticket is $12.50. "
# Each of these has been slow in some parser or pattern. The search also joins them.
PIECES = [
    *"1a*[<$`>|-.,/\\(_~#@ \n好", "1 ", "1,", "1.", "1-", "1/", "1:", "a.", "a-", "I ", "[1]", "[a](", "![",
    "<a ", "<!--", "<sub>1", "</sub>", "$x$", "$1 ", "\\(", "\\begin{a}", "*a ", "- a\n", "| a ", "|a|\n",
    "[^a]", "1,000", "<think>", "</think>", "<div hidden>", "<break/>", "A. ", "```\n", "](", "&amp;",
    "x=1-", "(1+", "1*", "^(", "|x", "a-\n", "\x1b[",
]  # fmt: skip
MAX_GLOSSARY = int(TABLE["glossary"].high)
CALLERS, SHORT_REQUESTS = 16, 100

Request = dict[str, str]
Family = Callable[[int], Request]  # It gives a request whose text has so many characters.


def repeated(piece: str, length: int) -> Request:
    return {"text": "Go " + (piece * length)[: length - 3]}


def sparse_table(length: int) -> Request:
    side = min(140, length // 7)
    return {"text": "|a" * side + "|\n" + "|-" * side + "|\n" + "b\n" * side}


def terms_that_begin_alike(length: int) -> Request:
    terms = {"a " * (240 * length // MAX_CHARACTERS) + f"x{number}": "b" for number in range(100)}
    return {"text": "a " * (length // 2), "glossary": json.dumps(terms)}


def many_terms(length: int) -> Request:
    glossary = "".join(f"t{number}: b\n" for number in range(MAX_GLOSSARY * length // MAX_CHARACTERS // 10))
    return repeated("t1 ", length) | {"glossary": glossary}


def growing_term(length: int) -> Request:
    return {"text": "a " * (length // 20) + "1/" * (length * 9 // 20), "glossary": f"a: '{'1/' * 20}'"}


GLOSSARIES_AND_TABLES = [sparse_table, terms_that_begin_alike, many_terms, growing_term]


def seconds(preparer: TextPreparer, language: str, request: Request, splits: bool) -> float:
    # A comment makes the glossary new, so that it is not found in the cache.
    glossary = f"{request['glossary']}\n# {time.monotonic()}" if "glossary" in request else ""
    began = time.process_time()
    with suppress(InvalidInput):
        if splits:
            preparer.sentence_ends(request["text"], language, glossary, "", "sentence", False)
        else:
            preparer.prepare(request["text"], language, None, True, glossary).transcripts()
    return time.process_time() - began


def search(time_of: Callable[[Request], float], length: int, tries: int) -> dict[str, Family]:
    """Joins pieces to the slowest so far, on short texts. Returns the slowest few, and the other families."""
    draw = random.Random(0)
    times = {piece: time_of(repeated(piece, length)) for piece in PIECES}
    for _ in range(tries):
        slow = draw.choice(sorted(times, key=times.__getitem__)[-8:] + draw.sample(PIECES, 8))
        piece = "".join(draw.sample([slow, draw.choice(PIECES)], 2))
        times[piece] = time_of(repeated(piece, length))
    found: dict[str, Family] = {
        repr(x): partial(repeated, x) for x in sorted(times, key=times.__getitem__)[-5:]
    }
    return found | {family.__name__: family for family in GLOSSARIES_AND_TABLES}


def longest_wait(repository: Path, slow: list[tuple[str, Request]]) -> float:
    """Returns the longest time that a short text took, while other callers kept sending the slow ones."""
    done = threading.Event()

    def send(client: Client, language: str, request: Request) -> None:
        while not done.is_set():
            with suppress(IndexTTSError):
                client.read(request["text"], lang=language, glossary=request.get("glossary"))

    with local_server(repository) as url, Client(url, timeout=5) as others, Client(url) as client:
        callers = [threading.Thread(target=send, args=(others, *slow[n % len(slow)])) for n in range(CALLERS)]
        for caller in callers:
            caller.start()
        waits = []
        for _ in range(SHORT_REQUESTS):
            time.sleep(0.1)
            began = time.perf_counter()
            client.read(PROSE)
            waits.append(time.perf_counter() - began)
        done.set()
        for caller in callers:
            caller.join()
    return max(waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--languages", nargs="+", choices=LANGUAGES, default=LANGUAGES)
    add("--characters", type=int, default=MAX_CHARACTERS, help="(default: %(default)s)")
    add("--tries", type=int, default=200, help="texts that the search tries (default: %(default)s)")
    add("--split", action="store_true", help="find sentences, as for a reply, in place of segments")
    add("--repository", type=Path, help="serve this, and time a short request beside the slowest")
    options = parser.parse_args()
    length, slow = options.characters, []
    preparer = TextPreparer(BytePairs(KIT / "tokenizers/multilingual_zh_ja_yue_char_del.tiktoken"), 600, {})
    preparer.warm_up()
    print(f"| Language | Prose, s | Slowest, s | Steepest growth for 10 times the input |\n{'| --- ' * 4}|")
    for language in options.languages:
        time_of = partial(seconds, preparer, language, splits=options.split)
        families = search(time_of, length // 10, options.tries)
        long = {name: time_of(family(length)) for name, family in families.items()}
        growth = {
            name: long[name] / statistics.median(time_of(family(length // 10)) for _ in range(3))
            for name, family in families.items()
        }
        slowest, steepest = max(long, key=long.__getitem__), max(growth, key=growth.__getitem__)
        cells = [f"{time_of(repeated(PROSE, length)):.2f}", f"{long[slowest]:.1f} ({slowest})"]
        print(f"| {language} | {' | '.join(cells)} | {growth[steepest]:.1f} ({steepest}) |", flush=True)
        slow += [(language, family(size)) for family in families.values() for size in (length, length // 10)]
    if options.repository:
        wait = longest_wait(options.repository, slow)
        print(f"Beside {CALLERS} callers of these, a short text took {wait:.2f} s at most")


if __name__ == "__main__":
    main()
