"""Subtitles as people have them, in tests/data/files and below. Their right results are model-labelled."""

import json
import shutil
from pathlib import Path

import pytest

from indextts_cli.bulk.cue_sheet import DubOptions, read_spoken_cues
from indextts_cli.bulk.cues import words_of_subtitles
from indextts_cli.errors import CommandError
from indextts_cli.files.user_paths import Inputs
from indextts_client.captions.subtitles import timestamp
from testkit.gateways import QUICK_OPTIONS
from testkit.paths import CHECKOUT

MORNING = "Good morning."
SAMI = """<sami><head><style><!-- .KRCC { lang: ko-KR; } .ENCC { lang: en-US; } --></style></head>
<body><sync start=1000><p class=KRCC>OK<p class=ENCC id=Source>Ann<p class=ENCC>Good<br><i>morning.</i>
<sync start=3500><p class=KRCC>&nbsp;<p class=ENCC>&nbsp;
<sync start=4000><p class=KRCC>네.<p class=ENCC>Yes.<sync start=9000><p>&nbsp;</body></sami>"""


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "tests/data/files", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def lines(name, lang=None, sheet=None, retakes=(), **more):
    controls = {"lang": lang} if lang else {}
    options = DubOptions(
        controls, None, sheet and Path(sheet), retakes, [], None, 0, False, 2, Inputs(), **more
    )
    return read_spoken_cues(Path(name), options)[0]


def spoken(name, **options):
    return [
        (round(x.cue.start, 3), round(x.cue.start + x.seconds, 3), x.text) for x in lines(name, **options)
    ]


def saved(content, name="made.txt"):
    Path(name).write_text(content)
    return name


def srt(*cues):
    return saved("".join(f"{timestamp(start)} --> {timestamp(end)}\n{text}\n\n" for start, end, text in cues))


def in_turn(*texts):
    return srt(*((second, second + 1, text) for second, text in enumerate(texts)))


def ass(*events, columns="Start, End, Style, Text"):
    return saved(
        f"[Script Info]\n[Events]\nFormat: {columns}\n" + "".join(f"Dialogue: {x}\n" for x in events)
    )


def ttml(body, root="", head=""):
    return saved(
        '<!-- Made for a test -->\n<tt xmlns="http://www.w3.org/ns/ttml" '
        'xmlns:tts="http://www.w3.org/ns/ttml#styling" xmlns:ttp="http://www.w3.org/ns/ttml#parameter" '
        f"{root}><head>{head}</head><body>{body}</body></tt>"
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("word-highlight.srt", [(1, 3, "Please open the door")]),
        ("ticks.ttml", [(1, 3.5, MORNING)]),
        ("duration.ttml", [(1, 3.5, MORNING)]),
        ("old-namespace.dfxp", [(1, 3.5, MORNING)]),
        ("frames.ttml", [(1.48, 3.8, MORNING)]),
        ("short-format.ass", [(1, 4, "Please open the door."), (5, 8, "Yes, thank you.")]),
        ("captions.sbv", [(1, 3.5, MORNING), (4, 6, "The coffee is ready.")]),
        ("lyrics.lrc", [(1, 4, "Good morning"), (4, 6.5, "The coffee is ready")]),
    ],
)
def test_a_file_gives_its_cues_without_a_word_of_warning(capsys, name, expected):
    assert spoken(name) == expected and not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "chinese", "english"),
    [
        (
            "bilingual.srt",
            ["火车九点到。", "请带上 2 封信。"],
            ["The train comes at nine.", "Please bring 2 letters."],
        ),
        ("two-styles.ass", ["请开门。"], ["Please open the door."]),
    ],
)
def test_a_bilingual_file_is_spoken_in_the_chosen_language(capsys, name, chinese, english):
    for lang in (None, "ja"):
        with pytest.raises(
            CommandError, match=rf"--lang zh \('{chinese[0]}'\) or --lang en .*--all-languages"
        ):
            lines(name, lang)
    assert [x.text for x in lines(name, "zh")] == chinese and [x.text for x in lines(name, "EN")] == english
    both = " ".join(x.text for x in lines(name, all_languages=True))
    assert all(text in both for text in chinese + english) and not capsys.readouterr().err


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (
            ["我用 iPhone 15。\nI use\nan iPhone 15.", "OK\nOK", "Hello.\n你好。", "（片名）", "1984"],
            {
                "zh": ["我用 iPhone 15。", "OK", "你好。", "（片名）", "1984"],
                "en": ["I use an iPhone 15.", "OK", "Hello.", "1984"],
            },
        ),
        (
            ["Open the door.\nAbre la puerta, por favor.", "Thank you.\nGracias.", "Goodbye.\nAdiós."],
            {
                "en": ["Open the door.", "Thank you.", "Goodbye."],
                "es": ["Abre la puerta, por favor.", "Gracias.", "Adiós."],
            },
        ),
        (
            ["是火车。\nIt is the 火车.", "好。\nGood."],
            {"zh": ["是火车。", "好。"], "en": ["It is the 火车.", "Good."]},
        ),
        (
            ["Is it far?\n¿Está lejos?", "You and I.\nUsted y yo.", "Los Angeles.\nLos Ángeles."],
            {"en": ["Is it far?", "You and I.", "Los Angeles."]},
        ),
        (
            ["おはよう。\n早上好。", "大丈夫\n没关系", "はい。\n是的。"],
            {"ja": ["おはよう。", "大丈夫", "はい。"], "zh": ["早上好。", "没关系", "是的。"]},
        ),
    ],
)
def test_each_line_goes_to_its_language(cues, expected):
    assert {lang: [x.text for x in lines(in_turn(*cues), lang)] for lang in expected} == expected


@pytest.mark.parametrize(
    "cues",
    [
        ["你好。", "Hello there.", "再见。", "Goodbye."],
        ["我最喜欢\niPhone", "你呢？"],
        ["（田中）\nおはよう。", "（山田）\nはい。"],
        ["東京大学\nに行きます。"],
        ["We are in\nLos Angeles.", "It is 5 μm wide,\nand no more."],
    ],
)
def test_a_file_that_only_has_some_foreign_words_is_spoken_whole(cues):
    assert [x.text for x in lines(in_turn(*cues))] == [cue.replace("\n", " ") for cue in cues]


def test_the_files_own_tags_and_styles_choose_too():
    assert spoken(saved(SAMI), lang="en") == [(1, 3.5, MORNING), (4, 9, "Yes.")]
    assert spoken(saved(SAMI), styles=("krcc",)) == [(1, 3.5, "OK"), (4, 9, "네.")]
    tagged = '<div xml:lang="{}"><p begin="1s" end="2s">{}</p></div>'
    both = ttml(tagged.format("sv", "Hej.") + tagged.format("en-GB", "Hello."))
    assert spoken(both, lang="en") == [(1, 2, "Hello.")]
    assert spoken("two-styles.ass", styles=("english",)) == [(1, 4, "Please open the door.")]
    with pytest.raises(CommandError, match="no style 'Signs'; it has Chinese, English"):
        lines("two-styles.ass", styles=("Signs",))


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["Go home", "<u>Go</u> home", "Go home", "Go <u>home</u>"], [(0, 4, "Go home")]),
        (["<b>Go</b> home", "Go <b>home</b>"] * 2, [(0, 2, "Go home"), (2, 4, "Go home")]),
        (['<font color="red">你</font>好', '你<font color="red">好</font>'], [(0, 2, "你好")]),
        (
            ["We", "We go", "We go\nhome.", "You", "You stay", "You stay."],
            [(0, 3, "We go home."), (3, 6, "You stay.")],
        ),
        (
            ["Yes.", "Yes.\nNo.", "Well.", "So."],
            [(0, 1, "Yes."), (1, 2, "No."), (2, 3, "Well."), (3, 4, "So.")],
        ),
        (["I <i>said</i> no"] * 2, [(0, 1, "I said no"), (1, 2, "I said no")]),
        (["<i>No.</i>", "No."], [(0, 1, "No."), (1, 2, "No.")]),
        (["好", "好的"], [(0, 1, "好"), (1, 2, "好的")]),
    ],
)
def test_words_that_stay_on_the_screen_are_said_once_and_real_repeats_again(cues, expected):
    assert spoken(in_turn(*cues)) == expected


def test_a_cue_that_is_not_spoken_cannot_be_directed_in_silence(capsys):
    assert len(lines("word-highlight.srt", sheet=saved("cue,seed\n2,5", "sheet.csv"))) == 1
    assert "cue 2 is spoken as a part of cue 1, so this row directs nothing" in capsys.readouterr().err
    with pytest.raises(CommandError, match="--retake: cue 1 is in another language"):
        lines("two-styles.ass", "en", retakes=["1"])
    assert spoken(srt((0, 0, "Hidden."), (1, 2, MORNING))) == [(1, 2, MORNING)]
    assert "line 1: cue 1 ends as it starts" in capsys.readouterr().err


def test_a_sentence_is_joined_only_on_request():
    assert len(lines("split-sentence.srt")) == 2
    sentence = "We will bring the letter to the station in the morning"
    assert spoken("split-sentence.srt", join_sentences=True) == [(1, 4, sentence)]
    assert lines("split-sentence.srt", retakes=["2"], join_sentences=True)[0].retake
    for row, count in [("1,,7", 1), ("2,,7", 2), ("2,Ann,", 2)]:
        sheet = saved(f"cue,voice,seed\n{row}", "sheet.csv")
        assert len(lines("split-sentence.srt", sheet=sheet, join_sentences=True)) == count


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["Ask Mr.", "Green.", "“Why?”", "So."], ["Ask Mr. Green.", "“Why?”", "So."]),
        (["We went...", "...to Rome.", "Well...", "Good."], ["We went to Rome.", "Well...", "Good."]),
        (["<v Ann>I think", "<v Ben>no"], ["I think", "no"]),
        (["[door closes]", "Who is it?"], ["[door closes]", "Who is it?"]),
        (["a b", "c d"] * 11, [" ".join(["a b c d"] * 10), "a b c d"]),
    ],
)
def test_where_a_sentence_goes_on(cues, expected):
    assert [x.text for x in lines(in_turn(*cues), join_sentences=True)] == expected


def test_a_sentence_is_not_joined_across_a_silence():
    assert len(lines(srt((0, 1, "We wait"), (3, 4, "and wait.")), join_sentences=True)) == 2


@pytest.mark.parametrize(
    ("body", "root"),
    [
        ('<div begin="0.5s"><p begin="500ms" end="3s">Good morning.</p></div>', ""),
        (
            '<div timeContainer="seq"><div><p dur="1s"> </p></div>'
            '<div><p dur="2.5s">Good morning.</p></div></div>',
            "",
        ),
        ('<p begin="1s"><span dur="1s">Good </span><span begin="1s" dur="1.5s">morning.</span></p>', ""),
        ('<div><br/><p begin="0:01,0" end="3.5">Good<br/><i>morning.</i></p></div>', ""),
        ('<div><p begin="50t" end="00:00:03:25.0">Good morning.</p></div>', 'ttp:frameRate="50"'),
        ('<div><p begin="10:00:01" dur="2.5s">Good morning.</p></div>', 'ttp:timeBase="clock"'),
        (
            '<div begin="1"><p begin="1" end="3.5">Good morning.</p></div>',
            'xmlns:a="http://music.apple.com/lyric-ttml"',
        ),
        (
            '<div><p begin="1s" end="3.5s" tts:textAlign="justify">'
            'Good morning.<span style="gone">No.</span></p></div>',
            "",
        ),
        ('<div><p begin="1s" end="3.5s">Good morning.<span tts:visibility="hidden">No.</span></p></div>', ""),
        (
            '<div><p tts:display="none"><set begin="1s" end="3.5s" tts:display="auto"/>'
            "Good morning.</p></div>",
            "",
        ),
        ('<div><p region="undefined" begin="1s" end="3.5s">Good morning.</p></div>', ""),
        ('<div><p region="brief" tts:display="inlineBlock">Good morning.</p></div>', ""),
        (
            '<div><p begin="1s" end="3.5s">Good <span tts:ruby="container"> <span style="reading">x</span> '
            '<span tts:ruby="base">morning</span> </span>.</p></div>',
            "",
        ),
    ],
)
def test_every_way_of_writing_ttml_gives_the_same_cue(body, root):
    head = (
        '<styling><style xml:id="gone" tts:display="none"/><style id="reading" tts:ruby="text"/></styling>'
        '<layout><region xml:id="brief" begin="1s" end="3.5s"/></layout>'
    )
    assert spoken(ttml(body, root, head)) == [(1, 3.5, MORNING)]


def test_times_of_day_count_from_the_first():
    body = (
        '<div begin="wallclock(2026-12-31T23:59:58)" dur="1s"><p>Soon.</p></div>'
        '<div begin="wallclock(2027-01-01)"><p begin="wallclock(2027-01-01T00:00:01)" dur="2s">Now.</p></div>'
    )
    assert spoken(ttml(body, 'ttp:timeBase="clock"')) == [(0, 1, "Soon."), (3, 5, "Now.")]


def test_a_later_sentence_of_a_paragraph_has_its_own_time_and_an_endless_one_enough():
    body = '<div><p end="9s">Who?<br/><span begin="5s">Me.</span></p><p begin="9s">Come in.</p></div>'
    assert spoken(ttml(body)) == [(0, 9, "Who?"), (5, 9, "Me."), (9, 11, "Come in.")]


def test_substation_is_read_without_its_effects():
    name = ass(
        r"Ann,0:00:03.50,0:00:01.00,{\p1}m 0 0 l 9 9",
        r"Ann,0:00:03.50,0:00:01.00,{\k20}Good{a note}\h{\p1}m 0 0{\p0}\Nmorning, you.",
        r"Ann,0:00:03.50,0:00:01.00,{\blur3}Good morning, you.",
        "Ben,0:00:04.04,0:00:04.00,Exit",
        "Ben,0:00:04.08,0:00:04.04,Exit",
        columns="Actor, End, Start, Text",
    )
    assert spoken(name) == [(1, 3.5, "Good morning, you."), (4, 4.08, "Exit")]
    assert [(x.name, x.cue.speakers) for x in lines(name)] == [("1", ["Ann"]), ("2", ["Ben"])]


def test_words_that_two_styles_share_belong_to_each():
    name = ass("0:00:01.00,0:00:02.00,Swedish,Anna!", "0:00:01.00,0:00:02.00,Danish,Anna!")
    for styles in [(), ("Swedish",), ("Danish",)]:
        assert spoken(name, styles=styles) == [(1, 2, "Anna!")]


def test_lrc_has_refrains_an_offset_and_times_for_words():
    name = saved("[offset:+500]\n[00:01.50][00:05.50]La <00:02.00>la\n[00:03:50]Hey\n[00:08]\n", "song.lrc")
    assert spoken(name) == [(1, 3, "La la"), (3, 5, "Hey"), (5, 7.5, "La la")]


def test_webvtt_with_old_regions_and_the_marks_of_broadcasters():
    name = saved("WEBVTT\n\nRegion: id=a\n\n00:01.000 --> 00:03.500\n&lrm;&gt;&gt; Good morning.\n")
    assert spoken(name) == [(1, 3.5, MORNING)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ttml('<div><p begin="soon" end="2s">Hi.</p></div>'), "a time must be like .* not 'soon'"),
        (lambda: ttml("<div><p>Hi.</div>"), "cannot be read as TTML: mismatched tag: line 2"),
        (lambda: ttml('<div><p end="2s">Hi.<p>Ho.</p></p></div>'), "cannot be read as TTML"),
        (lambda: ttml('<div end="2s"><image src="1.png"/></div>'), "holds pictures of subtitles"),
        (lambda: ass("0:00:01.00,soon,Default,Hi."), "line 4: a time must be like 0:00:01.50, not 'soon'"),
        (lambda: ass("0:00:01.00,0:00:02.00"), "line 4: an event needs a start, an end and a text"),
        (lambda: saved("<SAMI><SYNC Start=soon><P>Hi."), "line 1: a SYNC's start must be in milliseconds"),
        (lambda: saved("[00:01.00]Hi\nHo", "a.lrc"), "line 2: a line of LRC must start with its time"),
        (lambda: saved("0:00:01.000,0:00:02.000\nHi\n\nHo", "a.sbv"), "line 4: this text has no times"),
    ],
)
def test_a_damaged_file_names_its_cause(make, message):
    with pytest.raises(CommandError, match=message):
        lines(make())


def test_subtitles_given_as_a_text_are_their_words():
    def words(name, lang=None):
        return words_of_subtitles(Path(name).read_text(), Path(name), lang)

    assert words("film.with.dots.srt") == "Good morning"
    assert words("bilingual.srt", "en") == "The train comes at nine.\n\nPlease bring 2 letters."
    assert words(in_turn("We go", "home.")) == "We go home."
    assert words(saved("Just words.", "misnamed.srt")) is None
    for prose in (
        "[12:30] Lunch",
        "Write 00:01 --> 00:02 for a cue.",
        "<tt>ls</tt> lists files.",
        "WebVTT is a format.",
    ):
        assert words(saved(prose)) is None


def test_the_commands_read_subtitles(command, server):
    url = f"--url={server('tiny-2.5').grpc}"
    assert command("read", "--file=film.with.dots.srt", url).stdout == "Good morning\n"
    saved(json.dumps({"text_file": "film.with.dots.srt", "output": "b.wav"}), "lines.jsonl")
    command("speak", "--file=film.with.dots.srt", "--subtitles=a.srt", *QUICK_OPTIONS, url)
    command("batch", "lines.jsonl", "--subtitles=srt", *QUICK_OPTIONS, url)
    assert lines("a.srt")[0].text == lines("b.srt")[0].text == "Good morning"
    for arguments, count in [
        (["word-highlight.srt"], 1),
        (["split-sentence.srt", "--join-sentences"], 1),
        (["two-styles.ass", "--lang=en"], 1),
        (["two-styles.ass", "--style=English"], 1),
        (["two-styles.ass", "--all-languages"], 2),
    ]:
        assert f"No mistakes. {count} to speak" in command("dub", *arguments, "--dry-run", url).stdout
