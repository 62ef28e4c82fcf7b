"""Works out which of a script's earlier lines each of its lines is, as a diff would, and across moves."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein, Opcode

from .script import Entry

Key = Callable[[Entry], Hashable]
LEAST_LIKENESS = 60  # Per cent of two texts must agree for one to be an edit of the other.
MOST_COMPARISONS = 1_000_000  # Beyond this, an edited line is looked for only in its own place.
FINGERPRINT, TEXT, LABEL = attrgetter("fingerprint"), attrgetter("text"), attrgetter("label")


def recognise(earlier: Sequence[Entry], lines: Sequence[Entry]) -> dict[int, Entry]:
    """Returns the earlier line of each line that has one, by its index. The surest signs come first."""
    pairs = _Pairs(earlier, lines)
    has_labels = pairs.labels_have_stayed()
    if has_labels:
        pairs.in_order(lambda entry: entry.label and (entry.label, entry.fingerprint))
    labelled = set(pairs.old_of)
    pairs.by_place(FINGERPRINT)
    pairs.in_order(FINGERPRINT)
    pairs.in_order(FINGERPRINT, deleted=True)
    pairs.by_place(TEXT)
    pairs.in_order(TEXT)
    pairs.uncross_repeats(labelled)
    if has_labels:
        pairs.in_order(LABEL)
    pairs.by_likeness()
    pairs.rewritten_in_place()
    return {index: earlier[old] for index, old in pairs.old_of.items()}


class _Pairs:
    """Pairs earlier lines with present ones, by their indices. Each way pairs only lines that are left."""

    def __init__(self, earlier: Sequence[Entry], lines: Sequence[Entry]) -> None:
        self._earlier, self._lines = earlier, lines
        self._olds = [index for index, entry in enumerate(earlier) if not entry.is_deleted]
        self._news = range(len(lines))
        self.old_of: dict[int, int] = {}
        self._paired_olds: set[int] = set()

    def labels_have_stayed(self) -> bool:
        """Says no if a line that is still there has left its label to another, as when all are renumbered."""
        olds = [self._earlier[old] for old in self._olds]
        lost = Counter(map(FINGERPRINT, olds)) - Counter(map(FINGERPRINT, self._lines))
        held = {(line.label, line.fingerprint) for line in self._lines}
        labels = {line.label for line in self._lines if line.label}
        ousted = (old for old in olds if old.label in labels and (old.label, old.fingerprint) not in held)
        return all(old.fingerprint in lost for old in ousted)

    def in_order(self, key: Key, deleted: bool = False) -> None:
        """Pairs the lines that have the same key, wherever they stand: the first with the first."""
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for old, entry in enumerate(self._earlier):
            if entry.is_deleted == deleted and old not in self._paired_olds and key(entry):
                waiting[key(entry)].append(old)
        for new in self._news:
            if new not in self.old_of and (olds := waiting.get(key(self._lines[new]))):
                self._pair(olds.popleft(), new)

    def by_place(self, key: Key) -> None:
        """Pairs the lines that the fewest edits leave in place. So their neighbours tell repeats apart."""
        for block in self._blocks(key):
            if block.tag == "equal":
                for old, new in zip(*self._left_in(block), strict=True):
                    self._pair(old, new)

    def uncross_repeats(self, settled: set[int]) -> None:
        """Keeps neighbouring repeats in their order. The fewest edits may pair the first with the second."""
        new_of = {old: new for new, old in self.old_of.items() if new not in settled}
        for _, repeats in groupby(self._olds, lambda old: self._earlier[old].fingerprint):
            still_alike = defaultdict(list)
            for old in filter(new_of.__contains__, repeats):
                still_alike[self._lines[new_of[old]].fingerprint].append(old)
            for olds in still_alike.values():
                self.old_of.update(zip(sorted(new_of[old] for old in olds), olds, strict=True))

    def by_likeness(self) -> None:
        everywhere = Opcode("replace", 0, len(self._olds), 0, len(self._lines))
        for block in [*self._gaps(), everywhere]:
            olds, news = self._left_in(block)
            if not 0 < len(olds) * len(news) <= MOST_COMPARISONS:
                continue
            scores = process.cdist(
                [self._earlier[old].text for old in olds],
                [self._lines[new].text for new in news],
                scorer=fuzz.ratio,
                score_cutoff=LEAST_LIKENESS,
            )
            for row, column in sorted(zip(*scores.nonzero(), strict=True), key=lambda place: -scores[place]):
                if olds[row] not in self._paired_olds and news[column] not in self.old_of:
                    self._pair(olds[row], news[column])

    def rewritten_in_place(self) -> None:
        """Pairs the lines between two that stayed, if they are as many as before."""
        for olds, news in map(self._left_in, self._gaps()):
            if len(olds) == len(news):
                for old, new in zip(olds, news, strict=True):
                    self._pair(old, new)

    def _blocks(self, key: Key) -> list[Opcode]:
        """Aligns both scripts. A pair that has been made counts as equal, and as equal to nothing else."""
        symbols: dict[Hashable, int] = {}

        def spelt(keys: Iterable[Hashable]) -> list[int]:
            return [symbols.setdefault(each, len(symbols)) for each in keys]

        olds = spelt(old if old in self._paired_olds else key(self._earlier[old]) for old in self._olds)
        news = spelt(self.old_of.get(new, key(self._lines[new])) for new in self._news)
        return list(Levenshtein.opcodes(olds, news))

    def _gaps(self) -> Iterator[Opcode]:
        """Yields what lies between the lines that stayed in place."""
        old = new = 0
        for block in self._blocks(FINGERPRINT):
            if block.tag == "equal":
                yield Opcode("replace", old, block.src_start, new, block.dest_start)
                old, new = block.src_end, block.dest_end
        yield Opcode("replace", old, len(self._olds), new, len(self._lines))

    def _left_in(self, block: Opcode) -> tuple[list[int], list[int]]:
        olds = [old for old in self._olds[block.src_start : block.src_end] if old not in self._paired_olds]
        return olds, [new for new in self._news[block.dest_start : block.dest_end] if new not in self.old_of]

    def _pair(self, old: int, new: int) -> None:
        self.old_of[new] = old
        self._paired_olds.add(old)
