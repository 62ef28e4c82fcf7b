"""The WebSocket as a conversation: text in pieces, flushes, waits, and one ramp of chunks for a reply."""

import json
import random
import time

import pytest

from indextts_gateway.conversation.config_changes import changed_config
from testkit.gateways import ENDLESS, LONG_TEXT
from tests.support import replies
from tests.support.sockets import kinds, of_kind, send, until
from tests.support.tiers import slow

BRIEF = {"max_mel_tokens": 2, "diffusion_steps": 1, "interval_silence": 0}
SENTENCES = {"split_granularity": "sentence", "response_format": "pcm", "extra_params": BRIEF}


def said(messages):
    return [message["sentence_text"] for message in of_kind(messages, "audio.start")]


@pytest.mark.parametrize("seeds", [range(2), slow(range(2, 8))])
def test_it_speaks_what_tts_speaks_for_the_whole_however_the_text_is_cut(gateway, client, seeds):
    with gateway.socket() as connection:
        send(connection, "session.config", **SENTENCES, flush_after_ms=0)
        for seed in seeds:
            draw = random.Random(seed)
            text = replies.reply(draw)
            for piece in replies.pieces(text, draw):
                send(connection, "input.text", text=piece)
                time.sleep(draw.choice([0, 0.01]))  # Pieces that wait together are looked at together.
            send(connection, "input.done")
            messages = until(connection, "session.done")[0]
            sentences = of_kind(messages, "audio.done")
            assert "hush" not in str([said(messages), [x["details"]["subtitles"] for x in sentences]]).lower()
            segments = [segment for each in sentences for segment in each["details"]["segments"]]
            whole = client.speak(text, **BRIEF)
            assert replies.words(x["spoken"] for x in segments) == replies.words(
                x.spoken for x in whole.segments
            ), text
            pauses = sum(x["sent_seconds"] for x in sentences) - sum(x["end"] - x["start"] for x in segments)
            assert pauses == pytest.approx(
                whole.seconds - sum(x.end - x.start for x in whole.segments), abs=0.02
            )
            assert replies.words(said(messages)) == replies.words(x.shown for x in whole.segments)


def test_a_finished_sentence_is_spoken_after_the_wait_and_an_unfinished_one_on_a_flush(gateway):
    with gateway.socket() as connection:
        send(connection, "session.config", **SENTENCES, flush_after_ms=50)
        send(connection, "input.text", text="我去找车。")
        assert said(until(connection, "audio.done")[0]) == ["我去找车。"]
        send(connection, "input.text", text="100, ")
        with pytest.raises(TimeoutError):
            connection.recv(0.3)
        send(connection, "input.flush")
        assert until(connection, "audio.done")[0][-1]["details"]["segments"][0]["spoken"].startswith("一百")
        send(connection, "input.text", text='<break time="2s"/>')
        send(connection, "input.done")
        (_, done, end), audio = until(connection, "session.done")
    assert done["total_bytes"] == len(b"".join(audio)) == 2 * 48000 and not any(audio[0])
    assert (end["utterance_index"], end["total_sentences"]) == (0, 3) and "error" not in end


def test_a_keep_alive_holds_off_the_idle_timeout(gateway):
    with gateway.socket() as connection:
        send(connection, "session.config", idle_seconds=1)
        for _ in range(3):
            with pytest.raises(TimeoutError):
                connection.recv(0.4)
            send(connection, "session.keep_alive")
        assert "no message came for 1 s" in connection.recv(10)


def test_with_a_seed_the_chunks_ramp_up_once_for_a_reply_and_the_audio_repeats(gateway, server):
    running, heard = server("tiny-2.5"), []
    text = " ".join(["This sentence takes about three seconds to be spoken."] * 3)
    three_seconds = ENDLESS | {"max_mel_tokens": 75, "max_text_tokens_per_segment": 120}
    with gateway.socket() as connection:
        send(
            connection,
            "session.config",
            **SENTENCES | {"stream_audio": True, "extra_params": three_seconds},
            seed=1,
        )
        for _ in range(2):
            before = running.calls("s2mel")
            send(connection, "input.text", text=text)
            send(connection, "input.done")
            messages, audio = until(connection, "session.done")
            heard.append(b"".join(audio))
            assert " ".join(said(messages)) == text and len(audio[0]) < 48000
            assert running.calls("s2mel") - before == 4  # Unstreamed, each sentence takes one.
    assert heard[0] == heard[1]


def test_a_late_token_joins_no_reply_and_a_late_cancel_stops_none(gateway):
    with gateway.socket() as connection:
        send(connection, "session.config", **SENTENCES, flush_after_ms=0)
        send(connection, "input.text", text="Interrupted", reply_id="a")
        send(connection, "input.cancel")
        assert (
            until(connection, "session.done")[0][-1].items() >= {"reply_id": "a", "cancelled": True}.items()
        )
        for kind, reply_id, text in [
            ("text", "a", " too late"),
            ("text", "b", "The next"),
            ("text", "a", " too late"),
            ("done", "a", ""),
            ("cancel", "a", ""),
            ("text", "b", " reply"),
            ("text", 3, "Dropped"),
            ("cancel", 3, ""),
            ("text", 4, "The last"),
            ("done", 4, ""),
        ]:
            send(connection, f"input.{kind}", text=text, reply_id=reply_id)
        messages = [message for _ in range(4) for message in until(connection, "session.done")[0]]
    spoken = [(each["reply_id"], each["sentence_text"]) for each in of_kind(messages, "audio.start")]
    ends = [(each["reply_id"], each.get("cancelled", False)) for each in of_kind(messages, "session.done")]
    assert spoken == [("b", "The next reply"), (4, "The last")]
    assert ends == [("a", True), ("b", False), (3, True), (4, False)]


def test_a_later_config_keeps_what_it_does_not_name_and_a_misspelt_key_is_told(gateway):
    def start_of_next():
        send(connection, "input.text", text="One. Two.")
        send(connection, "input.done")
        first = until(connection, "session.done")[0][0]
        return first["format"], first["sample_rate"], first["sentence_text"]

    with gateway.socket() as connection:
        send(connection, "session.config", **SENTENCES | {"response_format": "mulaw"})
        send(connection, "session.config", voice="alloy", strem_audio=True)
        warning = json.loads(connection.recv(10))
        assert (
            warning["type"] == "warning"
            and "'strem_audio' (did you mean stream_audio?)" in warning["message"]
        )
        send(connection, "session.config", speed=9, response_format="mp3")
        assert json.loads(connection.recv(10))["type"] == "error"
        assert start_of_next() == ("mulaw", 8000, "One.")
        send(connection, "session.config", split_granularity=None)
        assert start_of_next() == ("mulaw", 8000, "One. Two.")


def test_a_new_way_to_say_a_setting_replaces_the_old():
    earlier = {"ref_audio": "data:", "speed": 2, "response_format": "mp3", "bit_rate": 64, "language": "es"}
    earlier["extra_params"] = {"emo_vector": [1] * 8, "top_k": 5, "top_p": 1}
    message = {"voice": "Ann", "instructions": "Calm", "response_format": "wav"}
    changed = changed_config(earlier, message | {"extra_params": {"duration_factor": 1.5, "top_p": None}})
    assert changed == message | {"language": "es", "extra_params": {"top_k": 5, "duration_factor": 1.5}}


def test_an_interrupted_sentence_has_an_estimate_of_its_sent_text(gateway):
    text = "This is a long sentence, which goes on for far longer than the listener lets it."
    controls = ENDLESS | {"max_text_tokens_per_segment": 120, "cuts": "130"}
    with gateway.socket() as connection:
        send(connection, "session.config", response_format="pcm", stream_audio=True, extra_params=controls)
        send(connection, "input.text", text=text)
        send(connection, "input.done")
        until(connection, "audio.start")
        connection.recv(30)
        send(connection, "input.cancel")
        done = until(connection, "audio.done")[0][-1]
    assert done["is_estimate"] and not done["transcript_follows"] and done["sent_text"] == "This is a long"


def test_no_frame_is_over_a_megabyte(gateway):
    with gateway.socket() as connection:  # Its own limit is just above that.
        send(connection, "session.config", extra_params=BRIEF, sample_rate=48000)
        send(connection, "input.text", text="Hi." + '<break time="10s"/>' * 3)
        send(connection, "input.done")
        (_, done, _), audio = until(connection, "session.done")
    assert max(map(len, audio)) <= 1_000_000 < 2_880_000 < done["total_bytes"] == sum(map(len, audio))


def test_an_unknown_voice_is_refused_at_once_and_a_failed_reply_says_so(gateway):
    with gateway.socket() as connection:
        send(connection, "session.config", voice="alloy", extra_params=ENDLESS | {"timeout_seconds": 0.2})
        send(connection, "session.config", voice="nobody")
        assert "none called 'nobody'" in connection.recv(10)
        send(connection, "input.text", text=LONG_TEXT)
        send(connection, "input.done")
        messages, _ = until(connection, "session.done")
    assert kinds(messages) == ["audio.start", "error", "audio.done", "session.done"]
    assert messages[1]["status"] == 504 and messages[2]["error"] and messages[3]["error"]
