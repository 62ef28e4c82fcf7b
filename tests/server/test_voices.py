"""Voices are registered, listed, used and deleted through the real server."""

import itertools
import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from tritonclient.utils import InferenceServerException

from indextts_runtime.voices.store import VoiceStore
from testkit.conformance.kit import clip
from testkit.gateways import QUICK_OPTIONS, http_client
from testkit.paths import DATA
from testkit.servers import Server, Speech, wait_for
from testkit.sounds import noise, wav

FIXED = {"text": "Good day.", "seed": 7, "max_mel_tokens": 8, "diffusion_steps": 1}
STORED = DATA / "voices-v1"


def assert_speaks_as(running, name, audio):
    np.testing.assert_array_equal(
        running.speak(**FIXED, voice=name).audio, running.speak(**FIXED, ref_audio=audio).audio
    )


def test_servers_of_two_models_share_a_folder_and_see_each_change_at_once(server, forgets_voices):
    one, other = server("tiny-2.5"), server("tiny-2.0")
    for registrar, audio in [(one, clip("voice_a")), (other, clip("voice_b"))]:
        registrar.voices("register", name="Narrator", audio=audio, description="<b>calm</b>")
        assert_speaks_as(one, "narrator", audio)
        assert_speaks_as(other, "NARRATOR", audio)
    listed = [v for v in one.voices("list")["voices"] if v["name"] == "Narrator"]
    assert [(v["description"], v["seconds"], v["bytes"]) for v in listed] == [
        ("<b>calm</b>", 2.32, len(audio))
    ]

    by_name, by_clip = one.speak(**FIXED, emo_voice="Narrator"), one.speak(**FIXED, emo_audio=audio)
    np.testing.assert_array_equal(by_name.audio, by_clip.audio)

    other.voices("delete", name="narrator")
    with pytest.raises(InferenceServerException, match="INVALID_ARGUMENT: voice must be a registered voice"):
        one.speak(**FIXED, voice="Narrator")


@pytest.mark.parametrize(
    ("action", "values", "message"),
    [
        ("rename", {}, "action must be one of list, register, edit"),
        ("register", {"name": "kept"}, "audio must be given"),
        ("register", {"name": "kept", "audio": b"RIFF"}, "audio cannot be decoded"),
        ("register", {"name": "kept", "audio": wav(np.zeros(44100))}, "audio is silent"),
        ("register", {"name": " ", "audio": clip("voice_b")}, "name must be 1 to 100 characters"),
        ("register", {"name": "a\0b", "audio": clip("voice_b")}, "name must be 1 to 100 characters"),
        ("edit", {"name": "kept", "audio": clip("voice_b")}, "audio cannot be edited"),
        ("edit", {"name": "kept", "defaults": "[]"}, "defaults must be a JSON object"),
        (
            "edit",
            {"name": "kept", "notes": '{"defaults": "{\\"language\\": 5}"}'},
            "defaults have the language 5",
        ),
        ("edit", {"name": "nobody", "description": "Calm"}, "name must be a registered voice"),
        ("restore", {"name": "nobody"}, "name must be a registered voice"),
        ("delete", {"name": "nobody"}, "name must be a registered voice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_is_refused_and_loses_nothing(server, voices_dir, forgets_voices, action, values, message):
    running = server("tiny-2.5")
    running.voices("register", name="kept", audio=clip("voice_a"))
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT: {message}"):
        running.voices(action, **values)
    assert VoiceStore(voices_dir).audio("kept", "voice") == clip("voice_a")


def test_a_store_of_format_version_1_still_opens(server, voices_dir, forgets_voices):
    shutil.copytree(STORED, voices_dir, dirs_exist_ok=True)
    running = server("tiny-2.5")
    listed = {voice["name"]: voice["description"] for voice in running.voices("list")["voices"]}
    assert listed.items() >= {"Sample A": "Of the conformance kit", "旁白/b": ""}.items()
    assert_speaks_as(running, "sample a", clip("voice_a"))
    running.voices("register", name="旁白/b", audio=clip("voice_a"))
    running.voices("restore", name="旁白/b")
    assert_speaks_as(running, "旁白/B", clip("voice_b"))


@pytest.mark.slow
def test_killing_the_server_during_a_registration_leaves_a_whole_voice(exported, tmp_path):
    old, new = clip("voice_a"), wav(noise(15, 96000)[:, None].repeat(8, axis=1), 96000)
    running, store = Server(exported("tiny-2.5"), f"--voices-dir={tmp_path}"), VoiceStore(tmp_path)
    everyone = [psutil.Process(running.process.pid), *psutil.Process(running.process.pid).children(True)]
    writer = running.model_process("voices")
    running.voices("register", name="v", audio=old)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(
            lambda: [running.voices("register", name="v", audio=a) for a in itertools.cycle([new, old])]
        )
        while True:  # Until it is caught with a file half written.
            wait_for(lambda: list(tmp_path.glob(".*.partial")))
            writer.suspend()
            wait_for(lambda: writer.status() == psutil.STATUS_STOPPED)
            if left := list(tmp_path.glob(".*.partial")):
                break
            writer.resume()
        writer.kill()
        running.process.send_signal(signal.SIGINT)
        assert isinstance(call.exception(60), InferenceServerException)
    running.process.communicate(timeout=60)
    assert not psutil.wait_procs(everyone, timeout=10)[1]

    assert store.audio("v", "voice") in (old, new) and [len(part) for part in store.entries()] == [1, 0]
    store.register("w", old, 1)
    assert not left[0].exists()


def test_the_command_line_registers_lists_speaks_and_deletes(server, command, tmp_path):
    url = f"--url={server('tiny-2.5').grpc}"
    (tmp_path / "me.wav").write_bytes(clip("voice_b"))
    assert command("voices", "register", "From CLI", "me.wav", url).stdout.startswith("From CLI\t2.3 s")
    assert "From CLI\t" in command("voices", "list", url).stdout
    for voice, file in [("from cli", "named.wav"), ("me.wav", "clip.wav")]:
        assert command("speak", "Hi.", "--voice", voice, *QUICK_OPTIONS, "-o", file, url).returncode == 0
    assert (tmp_path / "named.wav").read_bytes() == (tmp_path / "clip.wav").read_bytes()
    assert [command("voices", "delete", "From CLI", url).returncode for _ in range(2)] == [0, 1]


def test_both_entry_models_share_a_named_voices_conditioning_through_its_file(
    server, voices_dir, forgets_voices
):
    running = server("tiny-2.5")
    before = set(voices_dir.glob("*.cache"))
    running.voices("register", name="Kept", audio=wav(noise(1.37)))

    def misses():
        return running.metric("indextts_voice_cache_lookups_total", result="miss")

    whole, encoded = running.speak(**FIXED, voice="Kept"), misses()
    streamed = Speech.join(running.stream(**FIXED, voice="Kept", stream_by_segment=True))

    assert misses() == encoded > 0
    np.testing.assert_array_equal(streamed.audio, whole.audio)
    (file,) = set(voices_dir.glob("*.cache")) - before
    file.unlink()
    np.testing.assert_array_equal(running.speak(**FIXED, voice="Kept").audio, whole.audio)
    running.voices("delete", name="Kept")
    assert set(voices_dir.glob("*.cache")) == before


@pytest.mark.slow
def test_a_later_server_does_not_encode_a_named_voice_again(exported, server, forgets_voices):
    def misses_and_audio(running):
        before = running.metric("indextts_voice_cache_lookups_total", result="miss")
        audio = running.speak(**FIXED, voice="Early").audio
        return running.metric("indextts_voice_cache_lookups_total", result="miss") - before, audio.tolist()

    server("tiny-2.5").voices("register", name="Early", audio=wav(noise(1.41)))
    misses, audio = misses_and_audio(server("tiny-2.5"))
    with Server(exported("tiny-2.5")) as later:
        assert misses == 1 and misses_and_audio(later) == (0, audio)


@pytest.mark.usefixtures("forgets_voices")
@pytest.mark.parametrize(
    "path", ["voices/generate", "voices/versions/1/generate", "%76oices/generate", "voices/infer"]
)
def test_a_web_page_cannot_change_a_voice_through_tritons_http_port(server, path):
    running, request = server("tiny-2.5"), {"action": "delete", "name": "kept"}
    running.voices("register", name="kept", audio=clip("voice_a"))
    if path.endswith("infer"):
        request = {
            "inputs": [
                {"name": k, "shape": [1], "datatype": "BYTES", "data": [v]} for k, v in request.items()
            ]
        }
    page = {"Content-Type": "text/plain", "Origin": "https://other.example"}
    with http_client(f"http://{running.http}") as http:
        # A browser may reuse a connection on which it has sent no Origin.
        assert http.get("/v2").status_code == 200
        assert http.post(f"/v2/models/{path}", json=request, headers=page).status_code == 403
        assert http.post("/v2/logging", json={}, headers=page).status_code == 403
        assert "kept" in [voice["name"] for voice in running.voices("list")["voices"]]
        speech = {"text": "Hi.", "max_mel_tokens": 2, "diffusion_steps": 1}
        assert http.post("/v2/models/tts/generate", json=speech, headers=page).status_code == 200
        as_curl_sends_it = iter([json.dumps({"action": "delete", "name": "kept"}).encode()])
        assert http.post("/v2/models/voices/generate", content=as_curl_sends_it).status_code == 200


@pytest.mark.usefixtures("forgets_voices")
def test_a_stock_voice_reads_no_other_voice(server, gateway, voices_dir):
    running = server("tiny-2.5")
    (voices_dir / "damaged.voice.zip").write_bytes(b"PK")
    calls = running.calls("voices")
    assert gateway.speak(voice=" Alloy ", seed=1).content == gateway.speak(seed=1).content
    assert running.calls("voices") == calls + 1  # The gateway looks up that one name, for its defaults.
    assert running.voices("list", name="alloy") == {"voices": [], "warnings": []}
    assert gateway.http.get("/v1/audio/voices").status_code == 200


def test_new_clips_whose_callers_have_left_are_not_decoded(server):
    running = server("tiny-2.5")
    wait_for(running.is_idle)
    before = running.calls("audio_features")
    with running.client() as client:
        client.start_stream(lambda result, error: None)
        for seed in range(30):
            inputs = {"text": "Hi.", "ref_audio": wav(noise(15, seed=seed))}
            client.async_stream_infer("tts_stream", running.tensors("tts_stream", inputs))
        wait_for(lambda: running.metric("indextts_requests_pending") >= 20)
        client.stop_stream(cancel_requests=True)
    wait_for(running.is_idle)
    assert running.calls("audio_features") - before < 20
