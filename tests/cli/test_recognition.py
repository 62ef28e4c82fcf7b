"""Which earlier line each line of an edited script is."""

import pytest

from indextts_cli.takes.recognition import recognise
from indextts_cli.takes.script import Entry

TEXTS = {
    "A": "Good morning to you.",
    "a": "Good morning to you all.",
    "B": "We leave at nine.",
    "C": "Bring the maps!",
    "X": "Who is there?",
    "Y": "Yes.",
}


def script(spelt):
    """Reads `A Y@3 Y'`: a text, a prime for another voice, and a label."""
    lines = [each.partition("@") for each in spelt.split()]
    return [
        Entry(name, TEXTS[name[0]], label, [str(number)]) for number, (name, _, label) in enumerate(lines)
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("A B C", "X A B C", "-012"),
        ("A B C", "C A B", "201"),
        ("A Y B", "Y A Y B", "-012"),
        ("A Y B Y C", "A B Y C", "0234"),
        ("Y A B Y C", "A B Y C Y", "12340"),
        ("A Y Y B", "A Y' Y B", "0123"),
        ("A Y Y B", "A X Y B", "0123"),
        ("A Y Y", "Y Y B", "12-"),
        ("A Y Y", "Y' Y' A'", "120"),
        ("Y@1 Y@2", "Y@2 Y@1", "10"),
        ("Y A Y", "Y' A' Y'", "012"),
        ("A B C", "B C X a", "12-0"),
        ("A B C", "A X C", "012"),
        ("A B C", "A X Y C", "0--2"),
        ("A@1 Y@3 B@4", "A@1 Y@2 Y@3 B@4", "0-12"),
        ("A@1 Y@2 Y@3 B@4", "A@1 Y@3 B@4", "023"),
        ("Y@1 A@2 Y@3", "Y@3 A@2 Y@1", "210"),
        ("A@1 Y@2 Y@3 B@4", "X@1 A@2 Y@3 Y@4 B@5", "-0123"),
        ("A@1 B@2", "C@3 X@2 A@1", "-10"),
    ],
)
def test_each_line_is_told_by_its_text_its_neighbours_and_its_label(before, after, expected):
    found = recognise(script(before), lines := script(after))
    assert (
        "".join(found[number].keys[0] if number in found else "-" for number in range(len(lines))) == expected
    )


def test_a_long_script_of_repeats_keeps_every_line():
    earlier = script("Y A Y B " * 5000)
    found = recognise(earlier, script("X " + "Y A Y B " * 5000))
    assert [found.get(number) for number in range(20_001)] == [None, *earlier]
