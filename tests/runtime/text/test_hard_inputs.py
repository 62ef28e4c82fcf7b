"""Every text line of tests/data/hard-inputs, on both models, with the stand-in and the real vocabularies."""

import json

import pytest

from indextts_runtime.errors import InvalidInput
from testkit.paths import DATA
from tests.support.text import STAND_INS, VERSIONS, ids_of, prepare, tokenizer

FILE = DATA / "hard-inputs" / "hard-inputs.jsonl"
LINES = [line for line in map(json.loads, FILE.read_bytes().splitlines()) if "text" in line]
UNKNOWN = 2  # In IndexTTS-2.
REFUSED, UNCHANGED = object(), object()

# In the file's order. A pair is for 2.5 and for 2.0.
SPOKEN = [
    "We packed two thousand eight hundred forty-six boxes, zero point seven five of them weighed under "
    "twelve point five kilos.",
    "参会人数增长了百分之三十七点五,其中三分之二是第一次来.",
    "seven",
    "El paquete pesa tres coma cinco kilogramos y cuesta veintiún euros.",
    "会議 は 四 月 八 日 の 午後 三 時 から です .",
    "وصل القطار متأخرًا، هل ننتظر خمس عشرة دقيقة أخرى؟",
    "The ferry leaves at ten thirty A M on March fourth, twenty twenty seven.",
    "列车二零二七年三月四日十八点零五分发车,大约三到五天送到.",
    "It was one thousand two hundred ninety-nine dollars and ninety-nine cents, now eight hundred fifty "
    "pounds, in a two point four million dollar sale.",
    "原价一千二百八十元,海外售价一百九十九美元.",
    "这枚戒指,只有二点六克,气温负五摄氏度,风速每小时十二公里.",
    "Print twenty copies on A four paper, five millimeters from the edge.",
    "请拨打零幺零,五五五五,零幺零零咨询.",
    "See H T T P S colon slash slash example dot com slash help question mark page equals two or write to "
    "desk at example dot org.",
    "Good news the test passed",
    "'我再想想…算了,还是你去吧…'",
    "'We'll go,' she said. 'You've waited, haven't you?'",
    UNCHANGED,
    "请把Wi-Fi 六路由器接到USB-C口,再打开demo app.",
    "Doctor Vale lives on Elm Street in the U S, that is far away. Close? No.",
    "我们说好了,他踽踽独行.",
    REFUSED,
    REFUSED,
    "嗯",
    "请等待五五五五秒.",
    UNCHANGED,
    "Type endoftext or HAPPY or s and then carry on.",
    "这根绳子很 CHANG2,他又 ZHANG3 高了.",
    "CHUN1 TIAN1 LAI2 LE5 XIAO3 HE2 BIAN1 DE5 LIU3 SHU4 FA1 YA2 HAI2 ZI5 MEN5 ZAI4 CAO3 DI4 SHANG4 FANG4 "
    "FENG1 ZHENG1 LAO3 REN2 ZUO4 ZHE5 KAN4 YUN2 MAN4 PIAO1 GUO4",
    "他在银 HANG2 工作了三年.",
    ("The B AE1 S weighed four pounds.", "The bass weighed four pounds."),
    "Plan. Buy milk. Read the guide. Done",
    "The cooperative opens today.",
]
CASES = [
    pytest.param(line, spoken, id=f"{number}-{line['kind']}")
    for number, (line, spoken) in enumerate(zip(LINES, SPOKEN, strict=True), 1)
]


@pytest.fixture(params=["stand-in", "real"])
def folder(request):
    return request.getfixturevalue("reference") / "vocab" if request.param == "real" else STAND_INS


def text_of(kind, index=0):
    return [line["text"] for line in LINES if line["kind"] == kind][index]


def controls(script, folder):
    """Counted from the first control token: 2 and 3 are `en` and `zh`, 122 and 123 the marks of a reading."""
    first = tokenizer("2.5", folder).size - 1673
    return [id_ - first for ids in ids_of(script) for id_ in ids if id_ >= first]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("line", "expected"), CASES)
def test_a_hard_input_is_spoken_as_a_listener_expects(line, expected, version, folder):
    text, lang = line["text"], line["lang"]
    if expected is REFUSED or (version == "2.0" and lang not in ("zh", "en")):
        with pytest.raises(InvalidInput, match="nothing to speak" if expected is REFUSED else "lang must be"):
            prepare(version, text, lang, folder=folder)
        return
    if isinstance(expected, tuple):
        expected = expected[VERSIONS.index(version)]

    script = prepare(version, text, lang, folder=folder)
    assert " ".join(s.spoken for s in script.segments) == (text if expected is UNCHANGED else expected)
    assert "".join(segment.text for segment in script.segments) == text
    assert all(len(ids) - 2 <= 120 for ids in ids_of(script))
    assert len(script.segments) == 1 or min(map(len, ids_of(script))) - 2 >= 8
    assert ids_of(prepare(version, text, "auto", folder=folder)) == ids_of(script)
    if version == "2.0" and folder == STAND_INS:  # It has few characters.
        assert bool(script.warnings) == any(UNKNOWN in ids for ids in ids_of(script))
    else:
        assert script.warnings == []
        assert version == "2.5" or not any(UNKNOWN in ids for ids in ids_of(script))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("kind", "clean"),
    [
        ("invisible", "The cooperative opens today."),
        ("emoji", "Good news the test passed"),
        ("repetition", "请等待五五五五秒。"),
        ("very-short", "嗯"),
    ],
)
def test_the_tokens_are_the_official_ones_of_the_clean_text(kind, clean, version, folder):
    official = prepare(version, clean, normalize=False, folder=folder)
    assert ids_of(prepare(version, text_of(kind), folder=folder)) == ids_of(official)


@pytest.mark.parametrize("version", VERSIONS)
def test_curly_quotes_are_straight_ones_and_none_is_doubled(version, folder):
    straight = '''"We'll go," she said. "You've waited, haven't you?"'''
    (ids,) = ids_of(prepare(version, text_of("quotes"), folder=folder))
    assert [ids] == ids_of(prepare(version, straight, folder=folder))
    (official,) = ids_of(prepare(version, straight, normalize=False, folder=folder))
    assert ids == (official if version == "2.5" else [*official[:-2], official[-1]])


@pytest.mark.parametrize("normalize", [False, True])
def test_typed_tags_are_no_control_tokens(normalize, folder):
    text = text_of("special-token")
    assert controls(prepare("2.5", text, "en", normalize=normalize, folder=folder), folder) == [2]
    (ids,) = ids_of(prepare("2.0", text, "en", normalize=normalize, folder=folder))
    assert min(ids[1:-1]) > 1


@pytest.mark.parametrize(
    ("typed", "written_out", "marks"),
    [
        (text_of("annotation", 0), "他在银<行|HANG2>工作了三年。", [3, 123, 123]),
        (text_of("annotation", 1), "The <bass|B AE1 S> weighed four pounds.", [2, 122, 122]),
        (text_of("pinyin"), "这根绳子很<长|CHANG2>，他又<长|ZHANG3>高了。", [3, 123, 123, 123, 123]),
    ],
    ids=range(3),
)
def test_readings_get_the_official_marks(typed, written_out, marks, folder):
    script = prepare("2.5", typed, folder=folder)
    assert controls(script, folder) == marks
    assert ids_of(script) == ids_of(prepare("2.5", written_out, normalize=False, folder=folder))


def test_each_pinyin_syllable_is_one_real_token(reference):
    text = text_of("pinyin", 1) + " xuan4 ju3 lü4 nüe4 yu2"
    model = tokenizer("2.0", reference / "vocab")._model
    (ids,) = ids_of(prepare("2.0", text, folder=reference / "vocab"))
    pieces = [model.id_to_piece(id_) for id_ in ids[1:-1] if model.id_to_piece(id_) != "▁"]
    assert pieces == [*text_of("pinyin", 1).upper().split(), "XVAN4", "JV3", "LV4", "NVE4", "YU2"]


def test_the_real_exclamation_mark_survives(reference):
    for text in ("Stop!", '"Stop!"', "Really?!", "停！"):
        (ids,) = ids_of(prepare("2.5", text, folder=reference / "vocab"))
        assert b"!" in tokenizer("2.5", reference / "vocab")._encoding.decode_bytes(ids[2:-1])


def test_arabic_marks_are_places_to_cut(folder):
    text = text_of("punctuation")
    limit = len(prepare("2.5", text, folder=folder).segments[0].ids) - 3
    first, second = text.split("، ")
    segments = prepare("2.5", f"{text} {text}", limit=limit, folder=folder).segments
    assert [segment.text.strip() for segment in segments] == [first + "،", second] * 2
