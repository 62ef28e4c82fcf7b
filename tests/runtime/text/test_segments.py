"""Where normalised text is cut, its breaks, and what holds for any text."""

import os
import random
import re
import subprocess
import sys

import pytest

from indextts_runtime.errors import InvalidInput
from tests.support.text import VERSIONS, ids_of, prepare, said


def typed_segments(version, text, limit):
    return [segment.text for segment in prepare(version, text, limit=limit).segments]


def size(version, text):
    return len(prepare(version, text, limit=600).segments[0].ids) - 2


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "parts",
    [
        ["We walked along the river. ", "Then, when it rained on us, we went home."],
        ["We walked along the river, ", "and when it rained on us we went home."],
        ['She said "we walked along." ', '"Then it rained and we went home."'],
        ["We walked along the river… ", "and then it rained and we went home."],
        ["We walked along the river. ", "Dr. Vale of the U.S. Navy paid 2.5 times more."],
        ["## We walked along the river\n\n", "- **Then** it rained on us and we went home"],
        ["他说：“我们今天去公园看花。”", "“今天天气很好，我们一起去吧。”"],
    ],
    ids=range(7),
)
def test_the_best_place_is_chosen(version, parts):
    text = "".join(parts)
    assert typed_segments(version, text, size(version, text) - 2) == parts


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("expression", ["$1,299.99", "12.5 kilos", "10:30 a.m.", "U.S.A.", "me@example.org"])
def test_an_expression_is_never_cut(version, expression):
    text = f"we saw that it was {expression} on the day " * 4
    least = size(version, expression) + 8
    for limit in range(least, least + 20):
        assert sum(part.count(expression) for part in typed_segments(version, text, limit)) == 4


@pytest.mark.parametrize("version", VERSIONS)
def test_no_segment_is_tiny_or_too_long(version):
    for words in range(20, 60):
        script = prepare(version, "No. " + "the light " * words + "went. Oh.", limit=40)
        assert all(8 <= len(ids) - 2 <= 40 for ids in ids_of(script))


@pytest.mark.parametrize("version", VERSIONS)
def test_what_is_longer_than_a_segment_is_cut_and_kept(version):
    script = prepare(version, "Code " + "7" * 100 + " or " + "z" * 300, limit=40)
    assert (
        "".join(s.spoken for s in script.segments).replace(" ", "")
        == "Code" + "seven" * 100 + "or" + "z" * 300
    )
    assert max(map(len, ids_of(script))) - 2 <= 40


@pytest.mark.parametrize("version", VERSIONS)
def test_breaks(version):
    parts = ['<break time="1s"/>One<break time="400ms"/>', " two <BREAK time='1.5s' />.<break time=250ms>"]
    parts += [' three<break time="0s"></break>']
    script = prepare(version, "".join(parts))
    assert [(s.text, s.spoken) for s in script.segments] == list(
        zip(parts, ["One", "two", "three"], strict=True)
    )
    assert script.pauses == [1000, 400, 1750, 0]


def test_a_break_may_have_a_strength_or_nothing():
    assert prepare("2.5", 'One<break/>two<break strength="x-weak" />three').pauses == [-1, 500, 100, -1]


def test_only_typed_breaks_are_pauses():
    text = 'We walked along the river. It rained on the way home.<break time="2s"/>Good.'
    assert prepare("2.5", text, limit=20).pauses == [-1, -1, 2000, -1]
    script = prepare("2.5", text, normalize=False)
    assert script.pauses == [-1, -1]
    assert "<break time=" in script.segments[0].spoken
    assert said("A <break|B R EY1 K> at <breakfast>") == "A B R EY1 K at breakfast"


@pytest.mark.parametrize(
    "tag",
    [
        '<break time="soon"/>',
        '<break time="400"/>',
        '<break time="-1s"/>',
        '<break time="10.1s"/>',
        '<break time="1e9ms"/>',
        f'<break time="{"9" * 5000}s"/>',
        '<break strength="soon"/>',
        '<break time="1s"',
    ],
    ids=range(8),
)
def test_a_bad_break_is_refused(tag):
    with pytest.raises(InvalidInput, match=r'write <break time="400ms"/>.*at most 10 s'):
        prepare("2.5", f"One {tag} two")


def test_too_much_silence_is_refused():
    assert sum(prepare("2.5", '<break time="10s"/>a' * 60).pauses[:-1]) == 600_000
    with pytest.raises(InvalidInput, match="at most 600 s in all"):
        prepare("2.5", '<break time="10s"/>a' * 61)


LANGUAGES = [
    ("2.0", "en"),
    ("2.0", "zh"),
    *(("2.5", code) for code in ("auto", "zhen", "ja", "es", "ar", "de")),
]
NOISE = [
    *" ,.!?'\"-:;<|>()[]{}*_#`~^&%$€¥/\\@+=\n\t\r\0。，…“”、؟،¿ßİΣé\u0301\u200d\u3000🎉½²①٣０ア们",
    *("0", "1", "2", "12", "30", "007", "1999", "2027", "1,000", "3.5", "10:30", "1/2", "st", "s", "km"),
    *("°C", "º", "am", "May", "Dr.", "U.S.", "No.", "ma1", "www.", "http://", ".com"),
    *("<行|hang2>", "<a|B C1>", '<break time="5ms"/>', "&#x31;", "<|zh|>", "万", "年", " million"),
    *("\n- ", "\n# "),
]


@pytest.mark.parametrize(("version", "lang"), LANGUAGES)
def test_no_text_crashes_the_front_end(version, lang):
    choose = random.Random(lang)
    for _ in range(150):
        parts = choose.choices(NOISE, k=choose.randrange(30))
        parts += [chr(choose.choice([choose.randrange(0xD800), choose.randrange(0xE000, 0x20000)]))]
        text = "".join(choose.sample(parts, len(parts))) + " end"
        script = prepare(version, text, lang, choose.choice([1, 3, 8, 20, 600]))
        assert "".join(segment.text for segment in script.segments) == text
        assert len(script.pauses) == len(script.segments) + 1
        for segment in script.segments:
            assert segment.ids[0] == 0 and segment.ids[-1] == 1 and min(segment.ids[1:-1]) > 1
            assert any(map(str.isalnum, segment.spoken.encode().decode()))
        # The only digits left are those of readings.
        assert not re.search("(?<![A-Z])[0-9]", "".join(s.spoken for s in script.segments))


@pytest.mark.parametrize(("version", "lang"), LANGUAGES)
def test_no_word_is_lost_and_each_stays_with_its_typed_text(version, lang):
    choose = random.Random(lang)
    # A link's target, and the word under a reading, are meant to go.
    noise = [part for part in NOISE if part not in "(|"]
    words = ["river", "kettle", "basket", "猫", "狗"]
    find = re.compile("|".join(words)).findall
    for _ in range(60):
        text = "".join(
            "".join(choose.choices(noise, k=choose.randrange(5))) + f" {choose.choice(words)} "
            for _ in range(12)
        )
        assert find(
            "".join(s.spoken for s in prepare(version, text, lang, 20).segments).replace(" ", "")
        ) == find(text)
        segments = prepare(version, text, lang, 160).segments  # Room for the longest number, in bytes.
        assert [find(segment.spoken) for segment in segments] == [find(segment.text) for segment in segments]


def test_it_runs_in_an_ascii_locale_without_torch_a_home_or_any_output(tmp_path):
    program = (
        "import sys\n"
        "from tests.support.text import said\n"
        "for lang in 'en', 'zh', 'ja', 'es', 'ar':\n"
        "    assert '3' not in said('\\u5011 10:30, 3 kg', lang)\n"
        "assert 'torch' not in sys.modules"
    )
    environment = {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "HOME": str(tmp_path / "none"),
    }
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, cwd=tmp_path, capture_output=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert list(tmp_path.iterdir()) == []
