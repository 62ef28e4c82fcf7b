"""Each framework speaks, is interrupted and sees a failure, through its OpenAI plugin and through ours."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path

import pytest

from indextts_client import Client
from testkit import exports
from testkit.gateways import Gateway, cancels_its_work
from testkit.paths import CHECKOUT
from testkit.servers import Server, wait_for

pytestmark = pytest.mark.agents
EXAMPLES = {"pipecat": "examples/pipecat_reply.py", "livekit": "examples/livekit_reply.py"}
HERE = Path(__file__).parent
KEY = "sesame"
TEXT = "Good morning, my friend. Please bring 25 apples."
# It is one sentence, and so one request, and it takes longer than the server allows.
ENDLESS_SENTENCE = "Please close the garden door, " * 400 + "thank you."
TIMEOUT_SECONDS = 15
EVERY_PLUGIN = pytest.mark.parametrize(
    "plugin", ["livekit openai", "livekit ours", "pipecat openai", "pipecat ours"]
)


@pytest.fixture(scope="module")
def python():
    environment = exports.BUILD / "agents"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    packages = ["--editable", f"{CHECKOUT}[livekit,pipecat]", "livekit-plugins-openai"]
    subprocess.run([environment / "bin/pip", "install", "--quiet", *packages], check=True)
    return environment / "bin/python"


@pytest.fixture(scope="module")
def running(exported, tmp_path_factory):
    options = [f"--timeout-seconds={TIMEOUT_SECONDS}", f"--voices-dir={tmp_path_factory.mktemp('voices')}"]
    with Server(exports.with_aligner(exported("pocket")), *options) as server, Client(server.grpc) as client:
        client.register_voice("Ann", min((CHECKOUT / "pocket/voices").iterdir()))
        yield server


@pytest.fixture(scope="module")
def front(running):
    with Gateway(f"--url={running.grpc}", f"--api-key={KEY}", "--default=stream=true") as gateway:
        yield gateway


@pytest.fixture
def agent(python, front, running):
    @contextmanager
    def speak(plugin, text, interrupts=False, key=KEY, **options):
        wait_for(running.is_idle)
        framework, plugin = plugin.split()
        task = {"plugin": plugin, "url": front.url, "key": key, "text": text, "interrupts": interrupts}
        arguments = [python, "-P", HERE / f"inside_{framework}.py", json.dumps(task | {"options": options})]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield list(takewhile(lambda event: "end" not in event, map(json.loads, process.stdout)))
        assert process.returncode == 0

    return speak


def values(events, name):
    return [event[name] for event in events if name in event]


@pytest.mark.parametrize("framework", ["livekit", "pipecat"])
def test_our_service_speaks_a_named_voice_at_any_rate_with_word_times(agent, running, framework):
    happy = {"emo_vector": [0.3, 0, 0, 0, 0, 0, 0, 0]}
    with agent(
        f"{framework} ours", TEXT, voice="Ann", sample_rate=16000, seed=1, extra_params=happy
    ) as events:
        pass
    with Client(running.grpc) as client:
        sentences = [client.speak(each, voice="Ann", seed=1, **happy) for each in (TEXT[:24], TEXT[25:])]
    assert not values(events, "error") and set(values(events, "rate")) == {16000}
    assert sum(values(events, "seconds")) == pytest.approx(sum(each.seconds for each in sentences), abs=0.03)
    starts = values(events, "start")
    assert values(events, "word") == TEXT.split() and starts == sorted(set(starts))
    assert starts[4] - starts[0] == pytest.approx(sentences[0].seconds, abs=0.3)


@pytest.mark.parametrize(
    ("framework", "options"),
    [
        ("pipecat", {}),
        ("livekit", {"voice": "Ann"}),
        ("livekit", {"model": "tts-1", "response_format": "pcm"}),
        ("livekit", {"response_format": "flac"}),
    ],
)
def test_the_openai_plugin_gets_all_the_audio(agent, running, framework, options):
    before = running.metric("indextts_audio_seconds_total")
    with agent(f"{framework} openai", TEXT, **options) as events:
        made = running.metric("indextts_audio_seconds_total") - before
    assert not values(events, "error") and made > 2
    assert made - 0.02 <= sum(values(events, "seconds")) <= made + 0.15
    assert all(each.startswith("req_") for each in values(events, "request"))


@EVERY_PLUGIN
def test_an_interruption_stops_the_servers_work(agent, running, plugin):
    with ExitStack() as still_running, cancels_its_work(running):
        events = still_running.enter_context(agent(plugin, ENDLESS_SENTENCE, interrupts=True))
    assert values(events, "seconds") and not values(events, "error")


@EVERY_PLUGIN
def test_a_failure_after_some_audio_is_seen(agent, plugin):
    with agent(plugin, ENDLESS_SENTENCE) as events:
        assert sum(values(events, "seconds")) > 0.5 and len(values(events, "error")) == 1


@pytest.mark.parametrize("framework", ["livekit", "pipecat"])
@pytest.mark.parametrize(("mistake", "cause"), [({"key": "wrong"}, "401"), ({"voice": "Bo"}, "'Bo'")])
def test_our_service_names_a_mistake_once(agent, framework, mistake, cause):
    with agent(f"{framework} ours", TEXT, **mistake) as events:
        first, *others = values(events, "error")  # Pipecat adds one of its own, about the lack of audio.
    assert cause in first and cause not in "".join(others) and not values(events, "seconds")


@pytest.mark.parametrize(("framework", "said"), [("livekit", "Wrote reply.wav"), ("pipecat", "s of audio")])
def test_the_example_runs_on_a_server_without_an_aligner(python, server, tmp_path, framework, said):
    with Gateway(f"--url={server('pocket').grpc}") as gateway:
        arguments = [python, CHECKOUT / EXAMPLES[framework], gateway.url]
        printed = subprocess.check_output(arguments, cwd=tmp_path, text=True, timeout=120)
    assert said in printed and (framework == "livekit" or "ready." in printed)


def test_the_node_sdk_gets_a_stream_by_the_operators_default(front, running, tmp_path):
    subprocess.run(["npm", "install", "--silent", "--prefix", tmp_path, "openai"], check=True)
    arguments = ["node", shutil.copy(HERE / "inside_node.mjs", tmp_path), front.url, KEY, ENDLESS_SENTENCE]
    with cancels_its_work(running), subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) > 0 and not running.is_idle()
        process.terminate()
