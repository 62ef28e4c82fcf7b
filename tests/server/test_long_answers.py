"""Memory follows the size of an answer, and many long answers take turns."""

import base64
import io
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import av
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from indextts_client import Client
from indextts_client.audio.formats import AudioFormat
from testkit.gateways import QUICK, QUICK_OPTIONS, http_client
from testkit.memory_cap import MB, growing_at_most
from testkit.paths import CHECKOUT
from testkit.servers import COMMAND, Server, wait_for
from tests.support.labels import untagged

pytestmark = pytest.mark.slow
SPEECH = "/v1/audio/speech"
BREAKS = "Yes." + '<break time="10s"/>Yes.' * 60
GATEWAY = ["--gateway", "--gateway-port=0"]


def minutes_of_pauses(minutes):
    controls = {"interval_silence": 60_000, "max_text_tokens_per_segment": 4}
    return {"text": "Yes. " * (minutes + 1), **controls, "max_mel_tokens": 3, "diffusion_steps": 1, "seed": 1}


@pytest.fixture(scope="module")
def pocket(exported):
    with Server(exported("pocket"), *GATEWAY) as running, http_client(running.gateway) as running.web:
        running.web.post(SPEECH, json={"input": "Hello.", "response_format": "mp3", "loudness": -20})
        yield running


@contextmanager
def healthy_throughout(running):
    """A frozen gateway would let one of these probes time out."""
    done = threading.Event()

    def probe():
        with http_client(running.gateway) as http:
            while not done.wait(0.1):
                assert http.get("/health", timeout=3).status_code == 200

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            yield
        finally:
            done.set()
    probing.result()


def seconds_of(content):
    with av.open(io.BytesIO(content)) as file:
        return float(sum(packet.duration * packet.time_base for packet in file.demux() if packet.size))


def fetch_within_the_cap(running, body):
    with healthy_throughout(running), growing_at_most(running.process, 400 * MB, seconds=600) as growth:
        answer = running.web.post(SPEECH, json=body, timeout=600)
        assert answer.status_code == 200, answer.text
        growth.cap = 2 * len(answer.content) + 100 * MB
    return answer.content


@pytest.mark.parametrize(
    ("fields", "minutes"),
    [
        ({"speed": 0.25, "sample_rate": 48000, "loudness": -20}, 20),
        ({"encoding": "mulaw", "stream_format": "audio"}, 10),
        ({"response_format": "mp3", "sample_rate": 8000, "speed": 4}, 5),
        ({"response_format": "opus", "sample_rate": 48000, "loudness": -16, "stream_format": "audio"}, 10),
        ({"response_format": "flac", "sample_rate": 48000, "encoding": "pcm24"}, 10),
        ({"response_format": "m4a", "loudness": -23}, 10),
        ({"response_format": "aac", "sample_rate": 8000}, 10),
    ],
)
def test_ten_minutes_of_breaks_cost_twice_the_answer_and_100_mb(pocket, fields, minutes):
    content = fetch_within_the_cap(pocket, {"input": BREAKS, "extra_params": QUICK, **fields})
    assert 0.97 < seconds_of(content) / (60 * minutes) < 1.1


def test_ten_minutes_of_speech_cost_no_more(pocket):
    lines = (CHECKOUT / "pocket/sentences.lst").read_text().splitlines()
    text = " ".join(line.split("|")[-1] for line in 20 * lines)[:10_500].rpartition(".")[0] + "."
    body = {"input": text, "response_format": "mp3", "sample_rate": 8000, "loudness": -20, "seed": 1}
    assert seconds_of(fetch_within_the_cap(pocket, body | {"extra_params": {"diffusion_steps": 2}})) > 600


def test_a_long_answer_of_the_gateway_is_that_of_tts(pocket):
    text = 'Good morning.<break time="10s"/>' * 3
    controls = QUICK | {"seed": 5}
    with Client(pocket.grpc) as client:
        speech = client.speak(text, **controls)
    np.testing.assert_array_equal(speech.samples, pocket.speak(text, **controls).audio)
    assert "silences" not in speech.details
    answer = pocket.web.post(SPEECH, json={"input": text, "extra_params": controls})
    assert answer.content == speech.encode(AudioFormat("wav"))
    assert int(answer.headers["content-length"]) == len(answer.content)


def test_a_stock_client_gets_ten_minutes_for_twice_their_size_and_100_mb(pocket):
    with growing_at_most(pocket.process, 2 * 600 * 22050 * 4 + 100 * MB):
        assert len(pocket.speak(**minutes_of_pauses(10)).audio) > 600 * 22050


def test_three_hours_of_pauses_cost_the_server_nothing_through_the_client_and_tritons_copies_without(pocket):
    request = minutes_of_pauses(60) | {"max_text_tokens_per_segment": 3}  # Each word is then cut in three.
    with Client(pocket.grpc) as client, growing_at_most(pocket.process, 30 * MB, seconds=60):
        samples = len(client.speak(**request).samples)
    with growing_at_most(pocket.process, 3 * 4 * samples + 100 * MB, seconds=60):
        assert len(pocket.speak(**request).audio) == samples > 3 * 3600 * 22050


def test_a_batch_of_long_answers_takes_no_memory(pocket):
    body = {"items": [{"input": BREAKS}] * 8, "extra_params": QUICK, "seed": 1}
    with healthy_throughout(pocket), growing_at_most(pocket.process, 100 * MB):
        results = pocket.web.post(f"{SPEECH}/batch", json=body, timeout=120).json()["results"]
    assert [seconds_of(base64.b64decode(each["audio_data"])) > 600 for each in results] == [True] * 8


def test_many_long_requests_take_turns_and_a_short_one_passes_them(exported):
    """Each answer has 53 MB, and the budget has room for none but the oldest."""
    with Server(exported("pocket"), "--answer-buffer-mb=256") as running, ThreadPoolExecutor(12) as pool:
        with growing_at_most(running.process, 450 * MB):
            lengths = [
                pool.submit(lambda: len(running.speak(**minutes_of_pauses(10)).audio)) for _ in range(12)
            ]
            wait_for(lambda: running.metric("indextts_requests_pending") >= 10)
            running.speak("Hello.", **QUICK)
            assert not all(each.done() for each in lengths)
            assert all(each.result() > 600 * 22050 for each in lengths)
        wait_for(running.is_idle)


def test_dubbing_two_cues_an_hour_apart_takes_no_more_memory_than_a_minute_apart(pocket, tmp_path):
    def peak_bytes(second_cue):
        cues = (
            f"1\n00:00:00,000 --> 00:00:05,000\nYes.\n\n2\n{second_cue}:00,000 --> {second_cue}:05,000\nNo.\n"
        )
        (tmp_path / "film.srt").write_text(cues)
        arguments = ["dub", tmp_path / "film.srt", "-o", tmp_path / "film.wav", f"--url={pocket.grpc}"]
        # A child's peak starts at its parent's size, so a small process starts it.
        measuring = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        measuring += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        command = [COMMAND[0], "-c", measuring, *COMMAND, *arguments, *QUICK_OPTIONS]
        return 1024 * int(subprocess.check_output(command, timeout=120).split()[-1])

    assert peak_bytes("00:01") + 20 * MB > peak_bytes("01:00")
    assert len(untagged((tmp_path / "film.wav").read_bytes())) == 44 + 2 * 22050 * 3605


def test_an_answer_too_large_for_dockers_shared_memory_is_refused_and_logged(exported, tmp_path):
    small = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"',
        "-",
    ]
    if subprocess.run([*small, "true"], check=False).returncode:
        pytest.skip("this user may not mount a /dev/shm of their own")
    with (
        (tmp_path / "log").open("w") as log,
        Server(exported("pocket"), *GATEWAY, command=[*small, *COMMAND], stderr=log) as running,
        http_client(running.gateway) as http,
    ):
        triton = running.model_process("tts").parent()
        for protocol in ("grpc", "http"):
            with pytest.raises(InferenceServerException, match=r"answer of 10\d MB does not fit.*--shm-size"):
                running.speak(protocol=protocol, **minutes_of_pauses(20))
        assert len(running.speak(**minutes_of_pauses(2)).audio) > 120 * 22050
        assert seconds_of(http.post(SPEECH, json={"input": BREAKS, "extra_params": QUICK}).content) > 600
        assert triton.is_running()
    logged = (tmp_path / "log").read_text()
    assert "warning: /dev/shm has only 64 MB free" in logged and "does not fit" in logged
