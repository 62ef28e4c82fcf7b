"""Markdown, HTML, SSML and LaTeX are read as a person would read the page that they make."""

import pytest

from tests.support.text import prepare, said

MARKDOWN = [
    ("---\ntitle: Notes\n---\n# Heading\n\nBody text.", "Heading. Body text."),
    ("Cats purr.[^1]\n\n[^1]: Most do.", "Cats purr. Most do."),
    ("See [the guide][g].\n\n[g]: https://example.com/a", "See the guide."),
    ("![A red fox](fox.png) runs.", "A red fox runs."),
    ("- [x] Milk\n- [ ] Eggs", "Milk. Eggs"),
    ("It is 2*3*4.", "It is two times three times four."),
]
HTML = [
    ("<style>p {color: red}</style><ul><li>One</li><li>Two</li></ul>", "One. Two"),
    ("<table><tr><td>Tea</td><td>$3</td></tr></table>", "Tea, three dollars"),
    ("Type <name> if a<b.", "Type name if a less than b."),
    ("Use the <div> tag.", "Use the div tag."),
    ("Fish &amp; chips", "Fish and chips"),
]
SSML = [
    ('<speak><say-as interpret-as="digits">120</say-as></speak>', "one two zero"),
    ('<say-as interpret-as="ordinal">3</say-as>', "third"),
    ('<say-as interpret-as="characters">abc</say-as>', "A B C"),
    ('<sub alias="World Health Organization">WHO</sub> agrees.', "World Health Organization agrees."),
    ('<prosody rate="slow">Slowly</prosody> <emphasis>now</emphasis>.', "Slowly now."),
    ('<phoneme alphabet="cmu-arpabet" ph="B AE1 S">bass</phoneme> fishing', "B AE1 S fishing"),
]
LATEX = [
    (r"$\sum_{i=1}^{n} i$", "the sum from i equals one to n of i"),
    (r"\(\int_0^1 x\,dx\)", "the integral from zero to one of x d x"),
    (r"$n!=x--1<-\alpha\beta$", "n factorial equals x minus minus one less than minus alpha beta"),
    (r"$x \in \mathbb{R}$", "x in R"),
    (r"$\alpha \neq \beta$", "alpha is not equal to beta"),
]


@pytest.mark.parametrize(("typed", "spoken"), MARKDOWN + HTML + SSML + LATEX)
def test_markup_is_carried_out(typed, spoken):
    assert said(typed, "en") == spoken


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("\x1b[1;31mError\x1b[0m: \x1b[38;5;208m3\x1b[m failed\x1b[K", "Error: 3 failed"),
        ("See \x1b]8;;https://example.com\x1b\\the log\x1b]8;;\x07\x1b(B now", "See the log now"),
        (
            "It was deliv-\nered to the sta-\ntion that morning.",
            "It was delivered to the station that morning.",
        ),
    ],
    ids=["colours", "link", "hyphens"],
)
def test_what_only_a_terminal_or_a_margin_needs_is_neither_spoken_nor_shown(typed, plain):
    (segment,) = prepare("2.5", typed, "en").segments
    assert (segment.spoken, segment.shown.text, segment.text) == (said(plain), plain, typed)


def test_a_break_may_be_given_by_its_strength():
    assert prepare("2.5", 'One<break strength="strong"/>two<break/>three').pauses == [-1, 750, 500, -1]


def test_each_segment_keeps_the_markup_that_it_was_typed_with():
    parts = [
        "<think>Be brief.</think># The first heading of this page\n\n",
        "**Solve** $x^2 = 4$ with [this guide](https://example.com/a).\n\n",
        "| The name of the plan | $3 |\n|---|---|\n",
    ]
    segments = prepare("2.5", "<break/>".join(parts), "en", 600).segments
    assert [segment.text.replace("<break/>", "") for segment in segments] == parts
    assert [segment.spoken for segment in segments] == [
        "The first heading of this page",
        "Solve x squared equals four with this guide.",
        "The name of the plan, three dollars",
    ]
