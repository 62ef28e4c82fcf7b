"""Direction inside a text: who says what and how, and that each turn is read as its line alone."""

import random
from functools import cache

import pytest

from indextts_client import Sentences
from indextts_protocol.direction.elements import Direction, Emotion
from indextts_protocol.direction.ssml import still_open
from indextts_protocol.direction.turns import find_turns
from indextts_runtime.errors import InvalidInput
from indextts_runtime.text.frontend import TextPreparer
from indextts_runtime.text.scene.reader import SceneReader
from indextts_runtime.text.scene.role import Role
from tests.support import replies
from tests.support.text import VERSIONS, prepare, said, tokenizer

ANGRY, SAD = (0, 0.8, 0, 0, 0, 0, 0, 0), (0, 0, 0.8, 0, 0, 0, 0, 0)
AZURE = """<?xml version="1.0"?>
<speak version="1.0" xmlns="http://www.w3.org/2001/10/synthesis"
       xmlns:mstts="https://www.w3.org/2001/mstts" xml:lang="en-US">
    <voice name="Ann">
        <mstts:express-as style="angry" styledegree="0.5">
            Leave &amp; go!
        </mstts:express-as>
        <break time="1s"/>
    </voice>
    <voice name="Bob">
        <p><s>Hello</s><s>good <prosody rate="-20%">morning</prosody></s></p>
    </voice>
</speak>
"""


@cache
def reader(version="2.5"):
    return SceneReader(TextPreparer(tokenizer(version), 600, {}))


def read(text, version="2.5", normalize=True):
    scene = reader(version).prepare(text, "auto", 600, normalize, transcribe=True)
    assert "".join(scene.typed) == text
    return scene


def turns(text):
    scene = read(text)
    return [(each.spoken, role.direction) for each, role in zip(scene.segments, scene.roles, strict=True)]


def test_a_pasted_script_of_azure_is_honoured_with_no_warning():
    assert turns(AZURE) == [
        ("Leave and go!", Direction("Ann", Emotion(ANGRY, strength=0.5))),
        ("Hello. good", Direction("Bob")),
        ("morning", Direction("Bob", rate=0.8)),
    ]
    scene = read(AZURE)
    assert scene.warnings == [] and scene.pauses == [-1, 1000, -1, -1]
    assert [role.continues for role in scene.roles] == [False, False, True]
    assert "".join(scene.shown) == "Leave & go!\n\nHello\n\ngood morning"
    words = [AZURE[word.start : word.end] for each in scene.transcripts for word in each.words]
    assert words == ["Leave", "&amp;", "go", "Hello", "good", "morning"]
    assert [Role.decode(role.encode()) for role in scene.roles] == scene.roles


@pytest.mark.parametrize("version", VERSIONS)
def test_each_turn_has_the_tokens_and_the_language_of_its_line_alone(version):
    lines = ["I paid $25", "我有25个苹果。", "1. Mix it", "Yes", "Yes", "**No**, Dr. Vale."]
    text = "\n".join(f'<voice name="{number // 3}">{line}</voice>' for number, line in enumerate(lines))
    scene, alone = read(text, version), [prepare(version, line) for line in lines]
    assert [each.ids for each in scene.segments] == [each.segments[0].ids for each in alone]
    assert [role.language_row for role in scene.roles] == [each.language_row for each in alone]


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ('He said <emotion name="sad">leave</emotion>! Then he sat.', ["He said", "leave!", "Then he sat."]),
        ('It is <emotion name="sad">John</emotion>\'s book.', ["It is", "John's", "book."]),
        ('It is **<emotion name="sad">over</emotion>** now.', ["It is", "over", "now."]),
        ('**It is <emotion name="sad">over</emotion> now.**', ["It is", "over", "now."]),
        ('他有<emotion name="sad">25</emotion>个。', ["他有", "二十五", "个."]),
        ('<voice name="a">你有多少？</voice><voice name="b">25。</voice>', ["你有多少?", "二十五."]),
        (
            'Pay $<emotion name="sad">5</emotion>, or <prosody rate="2">9</prosody>%.',
            ["Pay", "five dollars,", "or", "nine percent."],
        ),
        ('It is <prosody pitch="high">not</prosody> cut.', ["It is not cut."]),
        (
            '<voice name="a">Hi.</voice><voice name="b">&nbsp;</voice><voice name="c">Bye.</voice>',
            ["Hi.", "Bye."],
        ),
        ('See [the <emotion name="sad">guide</emotion>](https://hush.example) now.', ["See the guide now."]),
        ("<voice name=“a”>Hi.</voice><VOICE NAME=b>Bye.</VOICE>", ["Hi.", "Bye."]),
        ('<voice name="a">Hi. <voice name="b">Bye.', ["Hi.", "Bye."]),
    ],
)
def test_a_change_may_come_anywhere_and_marks_stay_with_their_words(text, spoken):
    assert [words for words, _ in turns(text)] == spoken


@pytest.mark.parametrize(
    ("tags", "direction"),
    [
        ('<prosody rate="fast"><prosody rate="80%">', Direction(rate=1)),
        ('<prosody rate="2"><prosody rate="slow">', Direction(rate=0.8)),
        ('<prosody rate="+50%" volume="+20dB">', Direction(rate=1.5, gain=10)),
        ('<prosody rate="25%" volume="50">', Direction(rate=1.25, gain=0.5)),
        ('<prosody rate="0%" volume="silent">', Direction(gain=0)),
        ('<prosody volume="-50%"><prosody volume="+100%">', Direction()),
        ('<emotion name="Sadly"><voice name="A &amp; B">', Direction("A & B", Emotion(SAD))),
        ('<emotion name="生气" strength="50%">', Direction(emotion=Emotion(ANGRY, strength=0.5))),
        ('<emotion name="sad"><emotion strength="0.2">', Direction(emotion=Emotion(SAD, strength=0.2))),
        ('<emotion name="sad" strength="0.2"><emotion name="angry">', Direction(emotion=Emotion(ANGRY))),
        ('<emotion name="sad"><emotion name="neutral">', Direction(emotion=Emotion((0,) * 8))),
        ('<emotion weights="0, 0.8, 0, 0, 0, 0, 0, 0">', Direction(emotion=Emotion(ANGRY))),
        ('<emotion weights="sad=0.8">', Direction(emotion=Emotion(SAD))),
        ('<emotion description="Tired">', Direction(emotion=Emotion(description="Tired"))),
        ('<emotion voice="Bob" strength="1">', Direction(emotion=Emotion(voice="Bob", strength=1))),
        ('<mstts:express-as style="cheerful" styledegree="2">', Direction(emotion=Emotion((1, *[0] * 7)))),
        ('<voice name="a"><emotion name="sad"></voice>', Direction()),
    ],
)
def test_elements_nest(tags, direction):
    assert turns(f"{tags}Hello.") == [("Hello.", direction)] and not read(f"{tags}Hello.").warnings


@pytest.mark.parametrize(
    ("tag", "named"),
    [
        ('<mstts:express-as style="newscast" styledegree="0.5">', 'style="newscast"'),
        ('<mstts:express-as role="Girl">', 'role="Girl"'),
        ('<emotion name="sleepy" strength="0.5">', 'name="sleepy"'),
        ('<emotion weights="1,2">', 'weights="1,2"'),
        ('<emotion strength="3">', 'strength="3"'),
        ('<prosody pitch="+2st">', 'pitch="+2st"'),
        ('<prosody rate="-100%">', 'rate="-100%"'),
        ('<prosody rate="nan">', 'rate="nan"'),
        ('<prosody volume="+9999dB">', 'volume="+9999dB"'),
        ('<voice gender="female">', 'gender="female"'),
        ('<voice name="">', 'name=""'),
        ('<voice name="Ann"/>', "<voice/>"),
        ("<prosody></prosody></voice>", "</voice> closes nothing"),
        ('<emphasis level="strong">', "<emphasis>"),
        ('<audio src="bell.wav"/>', "<audio>"),
        ('<bookmark mark="a"/>', "<bookmark>"),
        ('<mstts:silence type="Leading" value="1s"/>', "<mstts:silence>"),
        ('<amazon:effect name="whispered">', "<amazon:effect>"),
        ('<lang xml:lang="fr-FR">', 'xml:lang="fr-FR"'),
        ('<say-as interpret-as="expletive">', 'interpret-as="expletive"'),
        ('<phoneme alphabet="ipa" ph="həˈloʊ">', 'ph="həˈloʊ"'),
    ],
)
def test_what_is_not_honoured_is_named_and_the_words_are_spoken(tag, named):
    (warning,) = read(f"{tag}Hello.").warnings
    assert named in warning and turns(f"{tag}Hello.") == [("Hello.", Direction())]


@pytest.mark.parametrize(
    "text",
    [
        'Type `<voice name="Ann">` first.',
        '```\n<voice name="Ann">\n```\n\nGo on.',
        '<think><voice name="Ann"></think>Hello.',
        "Use the <voice> tag, and put a word for <emotion> there.",
        "Nothing is **directed**, as 1 < 2.",
    ],
)
def test_a_text_without_direction_is_read_as_ever(text):
    scene = read(text)
    assert not scene.is_directed and scene.segments == prepare("2.5", text, limit=600).segments


def test_sentences_divide_and_struck_out_words_do_not():
    assert said("<s>Hello</s><s>good morning</s>") == "Hello. good morning"
    assert said("<speak>Well<s>hello</s>you</speak>") == "Well. hello. you"
    assert said("It is <s>bad</s> good.") == "It is bad good."
    assert said('He said "Stop." <s>Hello</s> you') == "He said 'Stop.' Hello. you"


@pytest.mark.parametrize("stop", ".。।۔።")
def test_a_change_after_the_stop_of_any_script_is_not_within_a_sentence(stop):
    for text in (
        f'<emotion name="sad">Yes{stop}</emotion> No',
        f'<emotion name="sad">Yes</emotion>{stop} No',
    ):
        assert [(each.text.strip(), each.continues) for each in find_turns(text)] == [
            (f"Yes{stop}", False),
            ("No", False),
        ]


def test_the_limits_are_for_all_turns_together_and_raw_text_is_not_directed():
    with pytest.raises(InvalidInput, match="at most 600 s"):
        read('<voice name="a">Hi <break time="10s"/></voice>' * 61)
    with pytest.raises(InvalidInput, match="nothing to speak"):
        read('<voice name="a">...</voice>')
    scene = read('<voice name="a">Hi.</voice>', normalize=False)
    assert not scene.is_directed and "text_normalization is false" in scene.warnings[-1]


def test_sentences_keep_their_direction_when_they_are_spoken_apart():
    for seed in range(20):
        text = " ".join(random.Random(seed).choices(replies.DIRECTED, k=3))
        ends = reader().sentence_ends(text, "auto", "", "", "sentence", True).ends
        texts = [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)]
        apart = [turn for each in Sentences(texts, "", True).directed for turn in turns(each)]
        assert replies.directed_words(apart) == replies.directed_words(turns(text)), text


def test_tags_that_are_never_closed_are_carried_within_a_bound():
    opening = still_open('<prosody rate="slow">' + '<voice name="a">Hi. ' * 500 + '<voice name="b">')
    assert len(opening) < 200 and turns(opening + "Hi.") == [("Hi.", Direction("b", rate=0.8))]


@pytest.mark.parametrize(
    "text", ["1234567", '<voice name="a">1234567</voice><voice name="b">7654321</voice>']
)
def test_a_turn_may_end_in_an_expression_that_is_cut_into_segments(text):
    scene = reader().prepare(text, "en", 4, True, transcribe=True)
    assert (
        "".join(scene.typed) == text and len(scene.typed) == len(scene.segments) > 4 and not scene.typed[-1]
    )
