"""Text and subtitle files as people save them."""

import pytest

from indextts_cli.bulk.cues import read_cues
from indextts_cli.bulk.rows import Problems
from indextts_cli.errors import CommandError
from indextts_cli.files.text_files import decode
from indextts_client.captions import subtitles
from testkit.conformance.kit import clip

SRT = "1\n00:00:01,000 --> 00:00:02,500\n你好，\n世界。\n\n2\n00:01:03,250 --> 01:00:04,000\nGood\nmorning.\n"
CUES = [("1", 1, 2.5, "你好， 世界。"), ("2", 63.25, 3604, "Good morning.")]
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

NOTE a comment
over two lines

1
00:01.000 --> 00:02.500 line:0 align:start
<v.loud Ann><ruby>你<rt>ni</rt></ruby>好，<br><00:01.500><c.a>世界</c>。

NOTE another

00:01:03.250 --> 01:00:04.000
Good&nbsp;<i>morning</i>.
"""


@pytest.fixture
def read(tmp_path):
    def cues(content, encoding=None):
        (path := tmp_path / "film.srt").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        found = read_cues(path, encoding, problems := Problems())
        problems.check()
        return [(cue.name, cue.start, cue.end, cue.text) for cue in found]

    return cues


@pytest.mark.parametrize(
    "content",
    [
        *(SRT.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030")),
        ("\ufeff" + SRT).encode("utf-16-be"),
        ("\ufeff" + SRT).encode("gb18030"),
        *(SRT.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", " \t\n", "\n\n")),
        "\n\n" + SRT.replace("\n\n", "\n\n\n\ufeff") + "\n\n",
        SRT.replace("\n\n", "\n").strip(),
        SRT.replace("1\n", "").replace("2\n", ""),
        SRT.replace(",500", ".5").replace("01,000 --> ", "01-->").replace("04,000", "04,000 X1:10 X2:20"),
        SRT.replace("Good\nmorning.", '{\\an8}- <FONT color="#f00">Good</FONT>\\N-<b>morning.</b>'),
        SRT.replace("Good", "\x1b[32mGood\x1b[0m"),
        VTT,
    ],
)
def test_every_way_of_saving_gives_the_same_cues(read, content):
    assert read(content) == CUES


@pytest.mark.parametrize(
    "text",
    [
        "1984",
        "-5 degrees",
        "3 < 4 and 5 > 2",
        "From 10:30 - 11:45",
        "A --> B",
        "C:\\new",
        "走吧 快点",
        "<bass|B AE1 S>",
        'Wait <break time="1s"/>',
    ],
)
def test_text_that_looks_like_markup_is_kept(read, text):
    assert (
        read(SRT.replace("你好，\n世界。", text))[0][3]
        == read(SRT.replace("Good\nmorning.", text))[1][3]
        == text
    )


def test_a_cue_is_named_as_in_its_file_and_may_be_empty(read):
    assert [cue[::3] for cue in read(SRT.replace("1\n", "101\n").replace("你好，\n世界。\n", ""))] == [
        ("101", ""),
        ("2", "Good morning."),
    ]
    assert read(VTT.replace("\n1\n", "\nthe opening\n"))[0][0] == "the opening"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SRT.replace("03,250 -->", "03,250 ->"), "line 7: the times must be like"),
        (SRT.replace("00:01:03", "00:61:03"), "line 7: the times must be like"),
        (SRT.replace("00:01:03,250", "00:01:03:12"), "line 7: the times must be like"),
        (SRT.replace("00:01:03,250 --> 01:00:04,000\n", ""), "line 6: 2 looks like a cue's number"),
        (SRT.replace("02,500", "00,500"), "line 2: the cue must end after it starts"),
        (SRT.replace("01:00:04", "10:00:04"), "line 7: a track may last at most 6 hours"),
        ("My film\n\n" + SRT, "line 1: this text comes before the first cue"),
        ("Just words.", "has no cues"),
        (SRT.encode("utf-16")[:-1], "line 9: byte 0x0a is not UTF-16"),
    ],
)
def test_a_damaged_file_names_its_line_and_cause(read, content, message):
    with pytest.raises(CommandError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("El niño pequeño", "cp1252"),
        ("It’s a café", "cp1252"),
        ("こんにちは、世界。", "shift_jis"),
        ("我們今天下午去公園散步，好不好？", "big5"),
        ("مرحبا بالعالم", "cp1256"),
        ("안녕하세요 여러분", "cp949"),
        ("早上好", "gb18030"),
        ("Hello", "utf-16-le"),
    ],
)
def test_a_code_page_is_detected_and_said_or_can_be_named(capsys, text, encoding):
    data = f"One\r\n{text}".encode(encoding)
    assert decode(data, "notes") == decode(data, "notes", encoding) == f"One\n{text}"
    assert "notes is read as " in capsys.readouterr().err


def test_a_text_with_a_terminals_colours_is_text():
    assert decode(b"\x1b[32mDone\x1b[0m", "log") == "\x1b[32mDone\x1b[0m"


def test_what_is_no_text_or_not_in_the_named_encoding_is_explained():
    with pytest.raises(CommandError, match="notes is not a text file"):
        decode(clip("voice_a"), "notes")
    with pytest.raises(CommandError, match=r"notes, line 2: byte 0xe9 is not"):
        decode("One\ncafé ".encode("cp1252"), "notes", "shift_jis")
    with pytest.raises(CommandError, match="no text encoding called 'ansi9'"):
        decode(b"Hello", "notes", "ansi9")


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("Use <b>bold</b> and {\\an8} here", "Use ＜b＞bold＜/b＞ and ｛\\an8｝ here"),
        ("<<i>> <font color=red", "＜＜i＞＞ ＜font color=red"),
        ("a <b {\\i1 {y:i", "a ＜b ｛\\i1 {y:i"),
        ("C:\\New\\home &lt;", "C:＼New＼home ＆lt;"),
        ("3 > 2, 1 < 2, R&D", "3 > 2, 1 < 2, R&D"),
    ],
)
def test_nothing_in_the_text_becomes_a_tag_of_srt(typed, written):
    assert subtitles.write([{"shown": typed, "start": 0, "end": 1}], "srt").splitlines()[2] == written


@pytest.mark.parametrize("kind", subtitles.KINDS)
def test_written_subtitles_read_back_and_text_cannot_make_a_cue(read, kind):
    segments = [
        {"text": "银<行|HANG2> <break time='1s'/>", "start": 0, "end": 59.9996},
        {"text": "No sound", "start": 60, "end": 60},
        {"text": "A & B\n\n9\n00:00:01,000 --> 00:00:02,000\n", "start": 3600, "end": 3601.5},
    ]
    arrow = "→" if kind == "srt" else "-->"
    assert read(subtitles.write(segments, kind)) == [
        ("1", 0, 60, "银行"),
        ("2", 3600, 3601.5, f"A & B 9 00:00:01,000 {arrow} 00:00:02,000"),
    ]
