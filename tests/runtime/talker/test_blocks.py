"""The books of the paged cache, beside a list of what each page would hold."""

import numpy as np
import pytest

from indextts_runtime.talker.cache.blocks import BlockManager

PAGE = 4


def test_beams_share_their_full_pages_and_copy_the_one_that_is_begun():
    blocks = BlockManager(range(1, 10), PAGE)
    for row in "abc":
        blocks.grow(row, 10)
    assert len(blocks._free) == 0 and not blocks.fits(dict.fromkeys("abc", 13))

    copies = blocks.reorder("abc", [0, 0, 0], 10)

    assert blocks.tables == {"a": [1, 2, 3], "b": [1, 2, 6], "c": [1, 2, 9]} and copies == {6: 3, 9: 3}
    assert len(blocks._free) == 4 and blocks.fits(dict.fromkeys("abc", 16))
    assert blocks.fits({"b": 10, "new": 24}) and not blocks.fits({"b": 10, "new": 25})


@pytest.mark.parametrize("seed", range(5))
def test_each_row_reads_what_it_and_its_ancestors_wrote_and_no_page_is_lost(seed):
    random, blocks = np.random.default_rng(seed), BlockManager(range(40), PAGE)
    memory, groups = np.zeros((40, PAGE), int), {}
    for clock in range(1, 600):
        number = int(random.integers(5))
        written = groups.setdefault(number, [[] for _ in range(1 + number % 4)])
        rows, length = [(number, rank) for rank in range(len(written))], len(written[0])
        wanted = dict.fromkeys(rows, length + int(random.integers(1, 9)))
        if random.random() < 0.03 or not blocks.fits(dict.fromkeys(blocks.tables, 0) | wanted):
            for row in rows:
                blocks.free(row)
            del groups[number]
            continue
        for rank, row in enumerate(rows):
            blocks.grow(row, wanted[row])
            written[rank].append(10 * clock + rank)
            memory[blocks.tables[row][length // PAGE], length % PAGE] = written[rank][-1]
        parents = random.integers(len(rows), size=len(rows)).tolist()
        copies = blocks.reorder(rows, parents, length + 1)
        memory[list(copies)] = memory[list(copies.values())]
        groups[number] = [written[parent].copy() for parent in parents]

        for (group, rank), pages in blocks.tables.items():
            assert memory[pages].ravel()[: len(groups[group][rank])].tolist() == groups[group][rank]
        assert len(blocks._free) + len(set().union(*blocks.tables.values())) == 40
