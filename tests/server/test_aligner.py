"""Word times and checked takes, by every way in, with the pocket model and a real Whisper."""

import base64
import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from indextts_client import Client, InvalidRequest, Speech
from indextts_client.captions import subtitles
from indextts_client.inputs import string
from indextts_export.checkpoint.revisions import WHISPER
from indextts_export.companions import aligner
from indextts_export.errors import ExportError
from indextts_runtime.aligner.listener import Listener
from indextts_runtime.aligner.timing import find_sound
from indextts_runtime.manifest.manifests import OptionalManifest
from indextts_runtime.repository.parts import OptionalPart
from indextts_runtime.settings import Settings
from testkit import exports
from testkit.gateways import Gateway, events
from testkit.hub_models import model_folder, whisper_folder
from testkit.memory_cap import MB, growing_at_most
from testkit.paths import CHECKOUT
from testkit.servers import Server, wait_for
from tests.support.browsers import chromium, opened
from tests.support.sockets import of_kind, send, until

TEXT = 'Please bring 25 apples. <break time="1s"/> Good morning, my friend.'
TYPED = ["Please", "bring", "25", "apples", "Good", "morning", "my", "friend"]
QUICK = {"seed": 1, "diffusion_steps": 4}
NEAR = 0.2  # The tests' Whisper is the smallest, which is a tenth of a second late.


@pytest.fixture(scope="module")
def running(exported):
    with Server(exports.with_aligner(exported("pocket")), "--threads=1") as server:
        yield server


@pytest.fixture(scope="module")
def listening(running):
    with Client(running.grpc) as client:
        yield client


@pytest.fixture(scope="module")
def front(running):
    with Gateway(f"--url={running.grpc}") as gateway:
        yield gateway


@pytest.fixture(scope="module")
def timed(listening):
    return listening.speak(TEXT, word_timestamps=True, **QUICK)


def times(speech):
    return np.array([[word.start, word.end] for word in speech.words])


def test_a_scenes_words_stay_true_after_its_pauses_are_shortened_and_its_takes_checked(
    listening, forgets_voices
):
    listening.register_voice("John", CHECKOUT / "pocket/voices/john.wav")
    text = 'Yes, please. Bring <emotion name="calm">25</emotion> apples. '
    text += '<voice name="John">Good morning, my friend.</voice>'
    controls = {"word_timestamps": True, "max_pause_ms": 120, "duration_factor": 1.3, **QUICK}
    for speech in (
        Speech.join(listening.stream(text, **controls)),
        listening.speak(text, max_takes=2, **controls),
    ):
        typed = ["Yes", "please", *(word.replace("b", "B") for word in TYPED[1:])]
        assert [text[word.text_start : word.text_end] for word in speech.words] == typed
        has_sound = find_sound(speech.samples, speech.sample_rate)
        assert all(
            has_sound[round(100 * start) : round(100 * end)].mean() > 0.6 for start, end in times(speech)
        )
        own = [speech.segments[number] for number in (0, 0, 0, 1, 2, 3, 3, 3, 3)]
        assert all(
            a.start - 0.001 <= b.start < b.end <= a.end + 0.001
            for a, b in zip(own, speech.words, strict=True)
        )
        cues = subtitles.write(speech.details["segments"], "vtt", speech.details["words"])
        assert "\nBring 25 apples.\n" in cues and "\n<v John>Good morning, my friend.\n" in cues


def test_words_are_as_typed_and_the_audio_is_the_same_without_them(listening, running, timed):
    before = running.calls("aligner")
    plain = listening.speak(TEXT, **QUICK)
    assert running.calls("aligner") == before and "words" not in plain.details
    np.testing.assert_array_equal(timed.samples, plain.samples)
    assert (
        [word.text for word in timed.words] == [TEXT[x.text_start : x.text_end] for x in timed.words] == TYPED
    )
    assert all(a.start < a.end <= b.start for a, b in pairwise(timed.words))
    # The pocket talker announces each token with a silent code of 5 to 37, which gives the true times.
    marks = np.flatnonzero((timed.codes >= 5) & (timed.codes <= 37))
    second = marks[np.flatnonzero(np.diff(timed.codes[marks]) < 0)[0] + 1 :]
    true_starts = timed.segments[1].start + 0.04 * (second[[0, 1, 3, 4]] - second[0] + 1)
    np.testing.assert_allclose(times(timed)[4:, 0], true_starts, atol=NEAR)


def test_whisper_hears_the_words_that_were_asked_for_and_no_others(listening, timed):
    other = string("text", "Please close the window. Thank you for the coffee.")
    confidence = listening.infer("aligner", {"audio": timed.samples, "text": other})["confidence"]
    doubted = confidence[1:]  # "Please" is said.
    assert np.median([word.confidence for word in timed.words]) > 0.5 and np.median(doubted) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("pace", [{"duration_factor": 1.5}, {"target_seconds": 4.5, "max_takes": 2}])
def test_times_hold_at_another_pace(listening, timed, pace):
    paced = listening.speak(TEXT, word_timestamps=True, **QUICK, **pace)
    edges = [
        [edge for each in speech.segments for edge in (each.start, each.end)] for speech in (timed, paced)
    ]
    np.testing.assert_allclose(times(paced), np.interp(times(timed), *edges), atol=NEAR)
    assert paced.seconds == pace.get("target_seconds", paced.seconds)


def test_a_streams_words_come_with_the_chunk_after_their_segment_and_change_no_chunk(listening):
    plain, chunks = (list(listening.stream(TEXT, word_timestamps=asked, **QUICK)) for asked in (False, True))
    assert [len(chunk.samples) for chunk in chunks] == [*(len(chunk.samples) for chunk in plain), 0]
    assert [len(chunk.words) for chunk in chunks] == [0, *(4 * len(chunk.segments) for chunk in plain)]
    streamed = Speech.join(chunks)
    assert [word.text for word in streamed.words] == TYPED
    assert streamed.words[3].end < streamed.segments[1].start <= streamed.words[4].start + 0.001


@pytest.fixture(scope="module")
def long_speech(listening):
    """Gives more speech than a window holds, with the times that its sentences got one by one."""
    lines = (CHECKOUT / "pocket/sentences.lst").read_text().splitlines()[:40]
    sentences = [line.split("|")[1] for line in lines if not re.search(r"[^A-Za-z ,.?]", line.split("|")[1])]
    speech = listening.speak('<break time="100ms"/>'.join(sentences[:12]), word_timestamps=True, **QUICK)
    assert speech.seconds > 30
    return speech


@pytest.mark.slow
def test_it_keeps_its_place_in_audio_longer_than_the_window(listening, long_speech):
    text = string("text", " ".join(segment.spoken for segment in long_speech.segments))
    at_once = listening.infer("aligner", {"audio": long_speech.samples, "text": text})
    errors = np.abs(at_once["times"] - times(long_speech))
    assert np.median(errors) < NEAR / 2 and errors.max() < 1  # A sentence takes about 3 s.


@pytest.mark.slow
def test_the_default_whisper_is_as_exact_across_windows_as_in_one(tmp_path, long_speech):
    root = tmp_path / "repository"
    aligner.export(aligner.locate(model_folder(WHISPER, *aligner.FILES)), root, exports.target_of())
    listener = Listener(OptionalPart(root, OptionalManifest.load(root, "aligner"), Settings(threads=1)))

    def align(start, end, text):
        alignment = listener.prepare(
            long_speech.samples[round(22050 * start) : round(22050 * end)], text, "en"
        )
        while alignment.result is None:
            listener.step([alignment])
        return start + alignment.result["times"]

    singly = np.concatenate([align(each.start, each.end, each.spoken) for each in long_speech.segments])
    at_once = align(0, long_speech.seconds, " ".join(each.spoken for each in long_speech.segments))
    assert np.mean(np.abs(at_once - singly) < NEAR) > 0.9


def test_odd_calls_are_refused_or_answered(listening, timed):
    for text, message in [("...", "text must hold a word"), ("a" * 20_001, "at most 20,000")]:
        with pytest.raises(InvalidRequest, match=message):
            listening.infer("aligner", {"audio": timed.samples, "text": string("text", text)})
    crowded = listening.infer(
        "aligner", {"audio": timed.samples[:99], "text": string("text", "go on " * 300)}
    )
    assert len(crowded["words"]) == 600 and crowded["times"].max() < 0.01


def test_a_good_take_is_kept_and_one_that_never_passes_is_reported(listening, running, timed):
    good = listening.speak(TEXT, max_takes=3, word_timestamps=True, **QUICK)
    assert good.details["takes"] == 2 and not good.warnings
    np.testing.assert_array_equal(good.samples, timed.samples)
    np.testing.assert_allclose(times(good), times(timed), atol=0.03)

    cut_off = listening.speak("Good morning, my friend.", max_takes=2, max_mel_tokens=15, **QUICK)
    assert "segment 0 did not pass in 2 takes: decoding ran to max_mel_tokens" in cut_off.warnings[-1]
    assert cut_off.details["takes"] == 2
    wait_for(running.is_idle)


@pytest.mark.slow
def test_a_bad_take_is_drawn_again_as_the_seed_says(listening, running):
    wild = QUICK | {"temperature": 2.5, "top_p": 1, "max_mel_tokens": 120}
    retaken, chunks = (
        listening.speak(TEXT, max_takes=3, **wild),
        list(listening.stream(TEXT, max_takes=3, **wild)),
    )
    assert retaken.details["takes"] == sum(segment.takes for segment in retaken.segments) > 2 == len(chunks)
    assert (
        retaken.codes.tolist()
        == Speech.join(chunks).codes.tolist()
        != listening.speak(TEXT, **wild).codes.tolist()
    )
    wait_for(running.is_idle)


def test_the_gateway_gives_them_in_a_header_and_in_events_at_any_speed(front):
    def ask(speed, **fields):
        return front.speak(TEXT, word_timestamps=True, speed=speed, extra_params=QUICK, **fields)

    slow, slowest = (json.loads(ask(speed).headers["X-Word-Timestamps"]) for speed in (0.5, 0.25))
    assert [word["word"] for word in slow] == TYPED
    assert [word["end_ms"] for word in slowest] == [2 * word["end_ms"] for word in slow]
    *deltas, done = events(ask(1, stream_format="sse"))
    assert [word for delta in deltas for word in delta.get("words", [])] == done["details"]["words"]
    assert done["details"]["subtitles"]["srt"].count("-->") == 2


@pytest.mark.slow
def test_the_websocket_gives_them_and_a_cancelled_sentence_says_how_far_it_got(front):
    text = "Please close the garden door again and bring the coffee to the little table now"
    with front.socket() as connection:
        config = {"response_format": "pcm", "stream_audio": True, "word_timestamps": True, "seed": 1}
        send(
            connection,
            "session.config",
            **config,
            extra_params={"first_chunk_ms": 1500, "diffusion_steps": 60},
        )
        send(connection, "input.text", text=text)
        send(connection, "input.done")
        first = until(connection, "audio.chunk")[0][-1]
        send(connection, "input.cancel")
        messages, binary = until(connection, "audio.transcript")
    done, ended, transcript = messages[-3:]
    chunks = [first, *of_kind(messages, "audio.chunk")]
    heard = [word["word"] for chunk in [*chunks, transcript] for word in chunk["timestamps"] or []]
    assert ended["type"] == "session.done" and done["sent_text"] and text.startswith(done["sent_text"])
    assert done["is_estimate"] and done["transcript_follows"] and not transcript["is_estimate"]
    assert done["cancelled"] and not binary and done["sent_seconds"] == pytest.approx(1.5, abs=0.1)
    assert done["total_bytes"] == sum(len(base64.b64decode(chunk["audio_b64"])) for chunk in chunks)
    assert heard == transcript["sent_text"].split() == text.split()[: len(heard)] and 2 <= len(heard) <= 4


@pytest.mark.slow
def test_the_commands_write_them_and_cut_subtitles_by_them(command, running):
    def run_untimed(*arguments):
        result = command(*arguments, "--seed=1", "--diffusion-steps=4", "--url", running.grpc)
        assert result.returncode == 0, result.stderr

    def run(*arguments):
        run_untimed(*arguments, "--word-timestamps")

    def words(name):
        content = json.loads(Path(f"{name}.words.json").read_bytes())
        assert all(content["text"][x["text_start"] : x["text_end"]] == x["text"] for x in content["words"])
        return {word["text"]: word["start"] for word in content["words"]}

    run("speak", "Thank you. Good morning.", "--subtitles=out.srt")
    assert Path("out.srt").read_text().splitlines()[2::4] == ["Thank you.", "Good morning."] and words("out")
    Path("lines.jsonl").write_text('{"text": "Thank you", "silence_after_ms": 3000}\n{"text": "Hello again"}')
    run("batch", "lines.jsonl", "--concat", "-o", "all.wav", "--subtitles=srt", "--max-takes=2")
    assert words("all")["Hello"] > 3.5 and Path("all.srt").read_text().count("-->") == 2
    Path("film.srt").write_text("1\n00:01:00,000 --> 00:01:03,000\nGood evening.\n")
    run("dub", "film.srt")
    assert 60 <= words("dub")["Good"] < words("dub")["evening"] < 61

    run_untimed("dub", "film.srt", "--loudness=-19")
    assert words("dub")
    run_untimed("dub", "film.srt", "--retake=1")
    run_untimed("batch", "lines.jsonl", "--concat", "-o", "all.wav", "--max-takes=2", "--retake=1")
    assert [path.name for path in Path().glob("*.words.json")] == ["out.words.json"]


def test_no_way_in_shows_hidden_text(listening, running, front, command):
    text = "<think>Hush.</think>Good <!-- hush --> [morning](https://a.example/?hush), my **friend**.[^hush]"
    prose, words = "Good morning, my friend.", ["Good", "morning", "my", "friend"]
    speech = listening.speak(text, word_timestamps=True, **QUICK)
    speech.save_subtitles("client.srt")
    assert (speech.segments[0].text, speech.segments[0].shown) == (text, prose)
    assert [word.text for word in speech.words] == words

    Path("lines.jsonl").write_text(json.dumps({"text": text}))
    options = [f"--url={running.grpc}", "--seed=1", "--diffusion-steps=1", "--word-timestamps"]
    assert not command("speak", text, "--subtitles=speak.srt", *options).returncode
    assert not command(
        "batch", "lines.jsonl", "--concat", "-o", "batch.wav", "--subtitles=srt", *options
    ).returncode
    assert json.loads(Path("out.words.json").read_text())["text"] == prose
    subtitles = [Path(f"{name}.srt").read_text() for name in ("client", "speak", "batch")]

    request = {"input": text, "stream_format": "sse", "extra_params": QUICK}
    with front.http.stream("POST", "/v1/audio/speech", json=request) as answer:
        *deltas, done = events(answer)
    assert [each["shown"] for delta in deltas for each in delta.get("begun", [])] == [prose]
    with front.socket() as connection:
        send(connection, "session.config", word_timestamps=True, extra_params=QUICK)
        send(connection, "input.text", text=text)
        send(connection, "input.done")
        messages, _ = until(connection, "session.done")
    stamps = [word for chunk in of_kind(messages, "audio.chunk") for word in chunk["timestamps"] or []]
    assert messages[0]["sentence_text"] == prose
    assert [prose[word["text_start"] : word["text_end"]] for word in stamps] == words
    subtitles += [each["details"]["subtitles"]["srt"] for each in (done, messages[-2])]
    assert {each.split("\n", 2)[2].strip() for each in subtitles} == {prose}


def test_long_outside_calls_are_bounded_take_turns_with_word_times_and_stop_when_cancelled(
    listening, running, timed
):
    inputs = running.tensors(
        "aligner", {"audio": np.resize(timed.samples, 300 * 22050), "text": "Good morning. " * 400}
    )
    errors = []
    with growing_at_most(running.process, 1200 * MB), running.client() as client:
        calls = []
        for _ in range(24):
            calls.append(client.async_infer("aligner", inputs, lambda result, error: errors.append(error)))
            wait_for(
                lambda: (
                    len(errors) + running.metric("indextts_requests_pending", model="aligner") >= len(calls)
                )
            )
        assert len(listening.speak("Good morning.", word_timestamps=True, **QUICK).words) == 2
        assert sum("the queue is full" in str(error) for error in errors) >= 20
        for call in calls:
            call.cancel()
        wait_for(running.is_idle, 20)
    assert running.metric("indextts_requests_total", model="aligner", status="CANCELLED") == 2


@pytest.mark.slow
def test_the_page_marks_the_word_that_is_played(front):
    with chromium() as browser, opened(browser, front.url) as page:
        page.wait_for_load_state("networkidle")
        page.get_by_label("Text", exact=True).fill("😀 Good <!-- hush --> morning.")
        page.get_by_role("button", name="Speak").click()
        expect(page.locator("#status")).to_have_text("Done.")
        expect(page.locator("#transcript span")).to_have_text(["Good", "morning"])
        expect(page.locator("#transcript")).to_have_text("😀 Good morning.")
        expect(page.locator("#play")).to_have_text("Play")
        page.get_by_label("Position").evaluate("(bar) => { bar.value = 0.6; bar.oninput({ target: bar }); }")
        expect(page.locator("#transcript [aria-current]")).to_have_text("morning")


@pytest.mark.slow
def test_the_network_and_its_features_are_whispers_own(tmp_path):
    import torch
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

    from indextts_runtime.audio.features import whisper_features

    (tmp_path / "aligner/1").mkdir(parents=True)
    graph, size = aligner.load_graph(aligner.locate(whisper_folder()), tmp_path)
    samples = np.random.default_rng(0).standard_normal(480_000).astype(np.float32) / 10
    mel = WhisperFeatureExtractor.from_pretrained(whisper_folder())(
        samples, sampling_rate=16000
    ).input_features
    np.testing.assert_allclose(whisper_features(samples, 80).T, mel[0], atol=1e-4)

    tokens, accepted, letters = (
        torch.tensor(graph.rehearsed[0][x]) for x in ("tokens", "accepted", "letters")
    )
    scores, attention = graph.network(torch.tensor(mel).mT, tokens, accepted, letters)
    official = WhisperForConditionalGeneration.from_pretrained(whisper_folder(), attn_implementation="eager")
    with torch.no_grad():
        logits = official(torch.tensor(mel), decoder_input_ids=tokens).logits
        weights = official(
            torch.tensor(mel), decoder_input_ids=letters, output_attentions=True
        ).cross_attentions
    expected = logits.gather(-1, accepted.long()).amax(-1) - logits[..., ~graph.network.ignored].logsumexp(-1)
    np.testing.assert_allclose(scores, expected, atol=2e-3)
    np.testing.assert_allclose(
        attention,
        sum(weights[a][:, b] for a, b in size.alignment_heads) / len(size.alignment_heads),
        atol=1e-4,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", [(), ("onnxruntime", "float16"), ("torch", "float16"), ("torch", "bfloat16")]
)
def test_each_engine_gives_the_same_times_alone_and_in_a_batch(exported, tmp_path, listening, timed, target):
    root = tmp_path / "repository" if target else exports.with_aligner(exported("pocket"))
    if target:
        with exports.keeping_traces():
            aligner.export(aligner.locate(whisper_folder()), root, exports.target_of(*target))
    listener = Listener(OptionalPart(root, OptionalManifest.load(root, "aligner"), Settings(threads=1)))
    text = "Please bring twenty-five apples. Good morning, my friend."
    batch = [listener.prepare(timed.samples, each, "en") for each in (text, text + " And much more besides.")]
    assert listener.choose(batch) == batch
    listener.step(batch)
    alone = listening.infer("aligner", {"audio": timed.samples, "text": string("text", text)})
    np.testing.assert_allclose(batch[0].result["times"], alone["times"], atol=0.045)
    np.testing.assert_allclose(
        batch[0].result["confidence"], alone["confidence"], atol=0.05 if target else 1e-3
    )


@pytest.mark.slow
def test_tensorrt_builds_it_with_attention_in_float32(tmp_path):
    pytest.importorskip("tensorrt_rtx_bindings")
    from testkit.doubles.built_plans import build

    root = tmp_path / "repository"
    with exports.keeping_traces():
        aligner.export(aligner.locate(whisper_folder()), root, exports.target_of("tensorrt", "float16"))
    manifest = OptionalManifest.load(root, "aligner")
    [spec] = manifest.graphs.values()
    plan = build(root / spec.path, spec)
    assert max(plan.scratch) <= manifest.workspace_mb * 2**20
    assert plan.attention_accumulators() == {"float"}


@pytest.mark.parametrize("control", [{"word_timestamps": True}, {"max_takes": 2}])
def test_a_server_without_it_says_how_to_add_it(client, control):
    with pytest.raises(InvalidRequest, match=f"{next(iter(control))} needs the aligner.*--aligner"):
        client.speak("Hello.", **control)


@pytest.mark.heavy
def test_a_checkpoint_that_is_not_a_whisper_is_refused_by_name(tmp_path):
    with pytest.raises(ExportError, match=r"--aligner-checkpoint must be .* has no model.safetensors"):
        aligner.locate(str(tmp_path))
    for name in aligner.FILES:
        (tmp_path / name).write_text("{}")
    with pytest.raises(ExportError, match="not a multilingual Whisper"):
        aligner.load_graph(aligner.locate(str(tmp_path)), tmp_path)
