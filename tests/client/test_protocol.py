"""What travels between the server and its callers arrives as it was sent."""

import pytest

from indextts_client import InvalidRequest, ServerError, Unavailable, UnknownVoice
from indextts_client.captions import subtitles
from indextts_client.transports.base import named_error
from indextts_protocol.description import Description
from indextts_protocol.errors import Failure, Reason
from indextts_protocol.speech import Transcript, TypedWord, Word
from indextts_runtime.errors import InvalidInput


@pytest.mark.parametrize(
    "problem",
    [
        "must be a registered voice",
        "is wrong [reason=voice_not_found input=voice]",
        "has UNAVAILABLE: in it\nand Request for unknown model: 'x' and Server not ready",
    ],
)
def test_an_errors_words_do_not_decide_its_kind(problem):
    error = named_error(InvalidInput("lang", problem).failure().encode())
    assert (type(error), error.input_name, error.reason) == (InvalidRequest, "lang", "invalid_value")
    assert str(error) == f"lang {problem}"


def test_an_errors_reason_decides_its_kind_also_behind_an_ensembles_words():
    sent = InvalidInput("emo_voice", "ist unbekannt", Reason.VOICE_NOT_FOUND).failure().encode()
    error = named_error(f"in ensemble 'tts_ensemble', {sent}")
    assert (type(error), error.input_name, str(error)) == (
        UnknownVoice,
        "emo_voice",
        "emo_voice ist unbekannt",
    )


def test_a_later_releases_reason_is_passed_on():
    error = named_error(Failure("INVALID_ARGUMENT", "the text is rude", "new_reason").encode())
    assert (type(error), error.reason, error.input_name) == (InvalidRequest, "new_reason", "")


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Request for unknown model: 'tts' is not found", Unavailable),
        ("INTERNAL: Stub process 'talker_0_0' is not healthy.", Unavailable),
        ("Server not ready", Unavailable),
        ("INTERNAL: the server failed", ServerError),
        ("unexpected shape for input 'text'", InvalidRequest),
    ],
)
def test_tritons_own_errors_are_named(message, kind):
    assert type(named_error(message, otherwise=InvalidRequest)) is kind


def test_releases_are_compared_by_number():
    server = Description("0.10.0", "", {})
    assert [server.is_at_least(each) for each in ("0.9.3", "0.10.0", "0.10.1")] == [True, True, False]


def test_a_transcript_keeps_its_wire_format_and_times_only_the_words_that_were_reached():
    transcript = Transcript(
        "twenty one cats", [TypedWord(0, 2, 0, 1, False, "21"), TypedWord(3, 7, 2, 2, True, "cats")]
    )
    assert (
        transcript.encode() == '["twenty one cats", [[0, 2, 0, 1, false, "21"], [3, 7, 2, 2, true, "cats"]]]'
    )
    assert Transcript.decode(transcript.encode()) == transcript
    timed = transcript.timed_words([[0.1, 0.4], [0.4, 0.6]], [1, 0.5, 0])
    assert timed == [Word("21", 0.1, 0.6, 0, 2, 0.75)]


@pytest.mark.parametrize("by_words", [False, True])
def test_subtitles_hide_only_what_the_server_takes_for_markup(by_words):
    text = 'If a < b | c > d, <read|red> <break time="1s"/>on'
    words = [{"start": 0, "end": 1, "text": "If"}] if by_words else []
    written = subtitles.write([{"text": text, "start": 0, "end": 1}], "vtt", words)
    assert "\nIf a &lt; b | c &gt; d, read on\n" in written
