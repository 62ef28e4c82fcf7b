"""Named keys: what each role may do, whose voices it reaches, and what it has used."""

import base64
import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from indextts_gateway import app
from indextts_gateway.conversation import session
from indextts_gateway.http import open_webui, speech, status, voices
from testkit.conformance.kit import clip
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, QUICK_OPTIONS, Gateway, events
from testkit.paths import CHECKOUT
from testkit.servers import wait_for
from testkit.sounds import decode
from tests.support.keys import SPEECH, VOICES, Holder, secret_of, write_keys
from tests.support.labels import label_in
from tests.support.sockets import of_kind, send, until

KEYS = {
    "radio": {"role": "voices"},
    "radio-app": {"owner": "radio"},
    "kiosk": {},
    "games": {"role": "voices"},
    "ops": {"role": "admin"},
    "counted": {},
    "limited": {"max_concurrent": 1},
}
STRANGERS = ["kiosk", "games", "ops", "first", "second"]  # The last two are those of --api-key.
PRIVATE, ABSENT = "Veronica", "Nobodyxx"
PCM_BYTES_A_SECOND = 2 * 24000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("keys")


@pytest.fixture(scope="module")
def holder(server, folder, voices_dir):
    options = [f"--keys={write_keys(folder / 'keys.toml', KEYS)}", "--provider=Example Radio"]
    options += [f"--api-key={secret_of(name)}" for name in ("first", "second")]
    with (
        (folder / "log").open("w") as log,
        Gateway(f"--url={server('tiny-2.5').grpc}", *options, stderr=log) as gateway,
    ):
        assert Holder(gateway, "radio").register(PRIVATE).is_success
        assert Holder(gateway, "radio").register(PRIVATE, "voice_b").is_success
        yield partial(Holder, gateway)
    shutil.rmtree(voices_dir / "private")


def outcome(answer):
    """Gives all that an answer tells, but for audio and ids."""
    told = "" if answer.headers["content-type"].startswith("audio/") else answer.text
    return f"{answer.status_code} {answer.headers.get('x-warnings')} " + re.sub(r"speech-batch-\w+", "", told)


def by_http(key, text="Hi.", extra=None, **fields):
    return outcome(key.speak(text, extra, **fields))


def by_batch(key, text="Hi.", extra=None, **fields):
    item = {"input": text, "seed": 1, "extra_params": QUICK | (extra or {}), **fields}
    return outcome(key.call("POST", f"{SPEECH}/batch", json={"items": [item]}))


def by_socket(key, text="Hi.", extra=None, **fields):
    with key.socket() as connection:
        send(connection, "session.config", seed=1, extra_params=QUICK)  # So that a refusal does not close it.
        send(connection, "session.config", extra_params=extra or {}, **fields)
        send(connection, "input.text", text=text)
        send(connection, "input.done")
        messages, _ = until(connection, "session.done")
    return json.dumps([each for each in messages if each["type"] == "error" or "details" in each])


# Each way to send a text is crossed with each way to name a voice in it.
NAMINGS = {
    "voice": lambda name: {"voice": name},
    "extra_params.voice": lambda name: {"extra": {"voice": name}},
    "emo_voice": lambda name: {"extra": {"emo_voice": name}},
    "<voice>": lambda name: {"text": f'<voice name="{name}">Hi.</voice>'},
    "<emotion voice>": lambda name: {"text": f'<emotion voice="{name}">Hi.</emotion>'},
}
WAYS_TO_SPEAK = {
    f"POST {SPEECH}": by_http,
    f"POST {SPEECH} as a stream": partial(by_http, stream_format="audio"),
    f"POST {SPEECH}/batch": by_batch,
    f"WEBSOCKET {SPEECH}/stream": by_socket,
}
# The owner of the voice can do these without changing it.
READINGS = {
    f"{route} with {naming}": lambda key, name, way=way, fields=fields: way(key, **fields(name))
    for route, way in WAYS_TO_SPEAK.items()
    for naming, fields in NAMINGS.items()
} | {
    f"GET {VOICES}/NAME/audio": lambda key, name: outcome(key.call("GET", f"{VOICES}/{name}/audio")),
    f"PATCH {VOICES}/NAME": lambda key, name: outcome(key.call("PATCH", f"{VOICES}/{name}", json={})),
    f"PATCH {VOICES}/NAME to take it": lambda key, name: outcome(
        key.call("PATCH", f"{VOICES}/{name}", json={"shared": False})
    ),
    f"POST {VOICES} with it as a default": lambda key, name: outcome(
        key.register("Other", defaults=json.dumps({"emo_voice": name}))
    ),
}
CHANGES = {
    f"PATCH {VOICES}/NAME to share it": lambda key, name: outcome(
        key.call("PATCH", f"{VOICES}/{name}", json={"shared": True})
    ),
    f"POST {VOICES}/NAME/restore": lambda key, name: outcome(key.call("POST", f"{VOICES}/{name}/restore")),
    f"DELETE {VOICES}/NAME": lambda key, name: outcome(key.call("DELETE", f"{VOICES}/{name}")),
}
LISTS = [f"GET {VOICES}", "GET /v1/open-webui/voices"]
NAMING_NO_VOICE = [
    "GET /",
    "GET /health",
    "HEAD /health",
    "GET /metrics",
    "GET /v1/models",
    "GET /v1/models/NAME",
]
NAMING_NO_VOICE += ["GET /open-webui", "GET /v1/open-webui/models", f"POST {VOICES}/check"]


def test_the_cross_has_every_route():
    routes = {
        f"{method} {re.sub('{.*}', 'NAME', route.path)}"
        for module in (app, open_webui, session, speech, status, voices)
        for route in module.router.routes
        for method in getattr(route, "methods", ["WEBSOCKET"])
    }
    assert routes == {" ".join(case.split()[:2]) for case in [*READINGS, *CHANGES, *LISTS, *NAMING_NO_VOICE]}


def told(attempt, key, name):
    return re.sub(r"req_\w+", "", attempt(key, name).replace(name, "NAME"))


@pytest.mark.parametrize("case", READINGS | CHANGES)
def test_to_every_other_key_a_private_voice_is_one_that_does_not_exist(holder, voices_dir, case):
    def stored():
        return {path: path.read_bytes() for path in voices_dir.rglob("*.zip")}

    attempt, before = (READINGS | CHANGES)[case], stored()
    for key in map(holder, STRANGERS):
        assert told(attempt, key, PRIVATE) == told(attempt, key, ABSENT), key.name
    assert stored() == before
    if case in READINGS:
        assert told(attempt, holder("radio"), PRIVATE) != told(attempt, holder("radio"), ABSENT)


@pytest.mark.parametrize("case", LISTS + NAMING_NO_VOICE)
def test_only_its_owners_keys_are_told_of_a_private_voice(holder, case):
    method, path = case.replace("NAME", "indextts").split()
    options = {"files": {"audio_sample": clip("voice_b")}} if method == "POST" else {}
    for name in [*STRANGERS, "radio", "radio-app"]:
        answer = holder(name).call(method, path, **options)
        assert answer.status_code == 200
        assert (PRIVATE in answer.text) == (case in LISTS and name not in STRANGERS)


def test_lists_that_wait_together_and_open_webuis_tokens_keep_owners_apart(holder):
    names = ["radio", "games"] * 20
    with ThreadPoolExecutor(len(names)) as pool:
        assert list(pool.map(lambda name: PRIVATE in holder(name).voices(), names)) == [True, False] * 20
    for name in ("radio", "games"):
        url, http = holder(name).call("GET", "/open-webui").json()["base_url"], holder(name).gateway.http
        assert (PRIVATE in http.get(f"{url}/audio/voices").raise_for_status().text) == (name == "radio")
        assert http.post(f"{url}/audio/speech", json={"input": "Hi."}).status_code == 401


def test_two_owners_have_one_name_and_each_hides_the_shared_voice_only_from_itself(holder, forgets_voices):
    radio, games, first = map(holder, ("radio", "games", "first"))
    default = first.speak().content
    assert radio.register("alloy", "voice_a").json()["replaced"] is None
    assert games.register("Alloy", "voice_b", replace=False).json()["voice"]["shared"] is False
    heard = [holder(name).speak(voice="alloy").content for name in ("radio", "radio-app", "games", "kiosk")]
    assert heard[0] == heard[1] != heard[2] != heard[3] == default != heard[0]

    assert first.register("alloy", "voice_b").json()["voice"]["shared"] is True
    assert [key.speak(voice="alloy").content for key in (radio, holder("kiosk"))] == [heard[0], heard[2]]
    assert [key.call("DELETE", f"{VOICES}/alloy").status_code for key in (radio, radio, games)] == [
        200,
        403,
        200,
    ]
    assert radio.speak(voice="alloy").content == heard[2]
    assert radio.register("Nova", shared=True).status_code == 403


def test_a_shared_voice_is_changed_only_by_its_owner_or_an_admin(holder, folder, forgets_voices):
    radio, games, ops = map(holder, ("radio", "games", "ops"))
    path = f"{VOICES}/Host"

    def changes(key):
        answers = [key.call("PATCH", path, json={"consent": "form 8"}), key.call("POST", f"{path}/restore")]
        answers += [key.register("Host", shared=True), key.call("DELETE", path)]
        return {answer.status_code for answer in answers}

    radio.register("Host", "voice_b")
    radio.register("Host", defaults=json.dumps({"emo_voice": PRIVATE}))
    assert (
        changes(holder("radio-app"))
        == {403}
        == {holder("radio-app").call("GET", f"{path}/audio").status_code}
    )
    assert radio.register("Host", shared=True).status_code == 409
    assert radio.call("PATCH", path, json={"shared": True}).status_code == 400, (
        "it would give a private name away"
    )
    radio.call("PATCH", path, json={"shared": True, "defaults": {"emo_voice": None}}).raise_for_status()
    assert games.voices()["Host"].items() >= {"owner": "radio", "shared": True}.items()
    assert holder("kiosk").speak(voice="host").is_success and changes(games) == {403}
    assert {key.call("PATCH", path, json={"shared": False}).status_code for key in (games, ops)} == {403}

    radio.call("PATCH", path, json={"shared": False}).raise_for_status()
    assert "Host" not in games.voices() and radio.call("POST", f"{path}/restore").is_success
    assert radio.call("GET", f"{path}/audio").content == clip("voice_b")
    radio.call("PATCH", path, json={"shared": True}).raise_for_status()
    assert changes(ops) == {200}
    wait_for(lambda: re.search(rf"DELETE {path} 200 \S+ s key=ops\n", (folder / "log").read_text()))


def test_the_voices_of_earlier_releases_are_shared_and_stay_whole(holder, voices_dir, forgets_voices):
    before = holder("games").voices()
    files = [shutil.copy(path, voices_dir) for path in (CHECKOUT / "tests/data/voices-v1").glob("*.zip")]
    found = {name: each for name, each in holder("games").voices().items() if name not in before}
    assert len(found) == len(files) == 2
    for name, voice in found.items():
        assert voice["shared"] and "owner" not in voice and holder("kiosk").speak(voice=name).is_success
        assert holder("games").call("DELETE", f"{VOICES}/{name}").status_code == 403
        assert len(holder("games").call("GET", f"{VOICES}/{name}/audio").content) == voice["file_size"]


def test_usage_is_what_the_callers_received(holder, folder):
    key, text, pcm = holder("counted"), "Is the coffee ready?", {"response_format": "pcm"}
    whole = key.speak(text)
    received = len(decode(whole.content)[0]) / 22050 * PCM_BYTES_A_SECOND
    received += len(key.speak(text, stream_format="audio", **pcm).content)
    batch = {"items": [{"input": text}, {"input": text, "voice": ABSENT}], "extra_params": QUICK, **pcm}
    received += len(
        base64.b64decode(key.call("POST", f"{SPEECH}/batch", json=batch).json()["results"][0]["audio_data"])
    )
    with key.socket() as connection:
        send(connection, "session.config", extra_params=QUICK, stream_audio=True, **pcm)
        send(connection, "input.text", text=text)
        send(connection, "input.done")
        received += sum(map(len, until(connection, "session.done")[1]))
    assert [key.speak(text, voice=ABSENT).status_code, key.speak(text, speed=9).status_code] == [400, 400]

    wait_for(lambda: key.used("requests_total") == 7)
    assert [key.used("requests_total", status=each) for each in ("ok", "400")] == [4, 3]
    assert key.used("characters_total", model="indextts") == 4 * len(text)
    assert key.used("audio_seconds_total") == pytest.approx(received / PCM_BYTES_A_SECOND, abs=0.001)
    assert key.used("first_audio_seconds_count") == 4 and key.used("requests_pending") == 0

    label, log = label_in(whole.content), (folder / "log").read_text()
    assert label == json.loads(whole.headers["x-aigc"]) and label["ContentProducer"] == "Example Radio"
    usage = f"usage key=counted model=indextts status=ok characters={len(text)} .*={label['ProduceID']}"
    assert re.search(f"{whole.headers['x-request-id']} {usage}\n", log)
    everything = log + holder("ops").call("GET", "/metrics").text
    assert "coffee" not in everything and "made-up" not in everything
    assert {sample.labels["key"] for sample in key.samples()} == {"counted"}
    assert "counted" in {sample.labels["key"] for sample in holder("ops").samples()}


def test_a_cancelled_or_failed_stream_counts_with_what_was_sent_of_it(holder):
    key, endless = holder("radio-app"), {"extra_params": ENDLESS, "response_format": "pcm"}
    seconds = key.used("audio_seconds_total")
    with key.socket() as connection:
        send(connection, "session.config", stream_audio=True, **endless)
        send(connection, "input.text", text=LONG_TEXT)
        send(connection, "input.done")
        until(connection, "audio.start")
        received = len(connection.recv(30))
        send(connection, "input.cancel")
        received += sum(map(len, until(connection, "session.done")[1]))
        assert key.used("requests_total", status="cancelled") == 1
    sent = key.used("audio_seconds_total") - seconds
    # The resampler holds a little back.
    assert sent == pytest.approx(received / PCM_BYTES_A_SECOND, abs=0.05)

    with key.stream(input=LONG_TEXT, stream=True, **endless) as answer:
        received = len(base64.b64decode(next(events(answer))["audio"]))
    wait_for(lambda: key.used("requests_total", status="cancelled") == 2)
    assert key.used("audio_seconds_total") - seconds - sent >= received / PCM_BYTES_A_SECOND - 0.001
    assert key.used("characters_total") < len(LONG_TEXT)

    assert key.speak(LONG_TEXT, ENDLESS | {"timeout_seconds": 0.05}).status_code == 504
    wait_for(lambda: key.used("requests_total", status="504") == 1)


def test_a_limited_keys_further_texts_wait_in_the_gateway_and_hold_up_no_other_key(holder, server):
    key, running = holder("limited"), server("tiny-2.5")
    wait_for(running.is_idle)
    with ThreadPoolExecutor() as pool:
        with key.stream(input=LONG_TEXT, stream=True, extra_params=ENDLESS) as answer:
            next(stream := events(answer))
            waiting = pool.submit(key.speak)
            wait_for(lambda: key.used("requests_pending") == 2)
            refused = key.speak(extra={"wait_for_turn": False}, stream=True)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert holder("kiosk").speak().is_success and not waiting.done()
            stream.close()
        assert waiting.result().is_success


def test_loadtest_counts_a_listener_whom_the_keys_limit_refuses(holder, command):
    key = holder("limited")
    options = [f"--gateway={key.gateway.url}", f"--api-key={secret_of('limited')}", "--no-wait-for-turn"]
    command("loadtest", "Hi.", *options, *QUICK_OPTIONS, "--rate=8000", "--seconds=0.001", "--json=out.json")
    assert 0 < json.loads(Path("out.json").read_text())["rounds"][0]["not_served"] < 8


def test_a_limited_keys_batches_end_when_the_buffer_for_answers_is_full(server, tmp_path):
    """Every answer overdraws this buffer, and a batch speaks one item at a time, as with long clips."""
    script = (
        "import runpy; from indextts_gateway import app; app.speech.SHARED_BYTES_AT_ONCE = 1;"
        "budget = app.Budget; app.Budget = lambda *limits: budget(0, 999);"
        "runpy.run_module('indextts_cli', run_name='__main__')"
    )
    options = [f"--url={server('tiny-2.5').grpc}", f"--keys={write_keys(tmp_path / 'keys.toml', KEYS)}"]
    batch = {"items": [{"input": "Hi.", "extra_params": QUICK}] * 3}
    with Gateway(*options, command=[sys.executable, "-c", script]) as gateway, ThreadPoolExecutor() as pool:
        key = Holder(gateway, "limited")
        answers = [pool.submit(key.call, "POST", f"{SPEECH}/batch", json=batch) for _ in range(2)]
        assert [answer.result().json()["succeeded"] for answer in answers] == [3, 3]


def test_keys_change_without_a_restart_and_a_mistake_changes_nothing(holder, folder, command):
    path, newcomer = folder / "keys.toml", holder("newcomer")
    made = command(
        "new-key", "newcomer", "--keys", path, "--role=voices", "--owner=radio", "--max-concurrent=2"
    )
    newcomer.headers["Authorization"] = f"Bearer {made.stdout.strip()}"
    assert made.stdout.strip() not in path.read_text()
    assert "has a key called" in command("new-key", "newcomer", "--keys", path).stderr
    wait_for(lambda: newcomer.call("GET", VOICES).is_success)
    assert PRIVATE in newcomer.voices()

    with newcomer.socket() as connection:
        send(connection, "session.config", voice=PRIVATE)
        path.write_text("[newcomer")
        wait_for(lambda: newcomer.voices() and "the keys stay as they were" in (folder / "log").read_text())
        write_keys(path, KEYS)
        wait_for(lambda: newcomer.call("GET", VOICES).status_code == 401)
        send(connection, "input.text", text="Hi.")
        assert of_kind(until(connection, "error")[0], "error")[0]["status"] == 401
        with pytest.raises(ConnectionClosed):
            connection.recv(10)


def test_only_its_user_can_read_a_new_file_of_keys(command, tmp_path):
    command("new-key", "radio", "--keys", path := tmp_path / "new" / "keys.toml")
    assert "radio" in path.read_text() and path.stat().st_mode & 0o777 == 0o600


def test_the_operator_finds_an_owners_voices_on_tritons_port(holder, server, command):
    url = f"--url={server('tiny-2.5').grpc}"
    assert PRIVATE not in command("voices", "list", url).stdout
    assert re.search(
        f"{PRIVATE}\t.*\tprivate to radio\n", command("voices", "list", url, "--owner=radio").stdout
    )
