"""A voice that is replaced or edited is not lost, and one that is deleted leaves nothing."""

import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from indextts_client import Client, InvalidRequest, UnknownVoice, VoiceExists
from testkit.conformance.kit import clip
from testkit.gateways import QUICK
from testkit.servers import FREE_PORTS, Server, wait_for
from testkit.sounds import noise, wav

pytestmark = pytest.mark.usefixtures("forgets_voices")


@pytest.fixture
def voices(command, server, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.wav").write_bytes(clip(f"voice_{name}"))
    return lambda *words: command("voices", *words, f"--url={server('tiny-2.5').grpc}")


def test_a_replaced_voice_comes_back_with_its_consent_and_defaults(voices, client):
    voices("register", "Support", "a.wav", "--description=Calm", "--consent=form 7", "--default=speed=0.9")
    first = client.voice("support")
    assert "is taken by the voice 'Support'" in voices("register", "support", "b.wav", "--no-replace").stderr
    assert "has replaced no voice" in voices("restore", "support").stderr and client.voice("support") == first

    assert "replaced the voice 'Support'" in voices("register", "support", "b.wav").stderr
    assert voices("restore", "support").stdout.startswith("Support\t") and client.voice("support") == first
    assert voices("download", "support", "-o", "c.wav").returncode == 0
    assert Path("c.wav").read_bytes() == clip("voice_a")
    assert voices("download", "support", "-o", "b.wav").returncode == 1
    assert Path("b.wav").read_bytes() == clip("voice_b")


def test_an_edit_changes_only_what_it_names(voices, client):
    voices("register", "Ann", "a.wav", "--description=Calm", "--consent=form 7", "--default=speed=0.9")
    for option, description, consent, defaults in [
        ("--default=language=Spanish", "Calm", "form 7", {"speed": 0.9, "language": "Spanish"}),
        ("--default=speed=", "Calm", "form 7", {"language": "Spanish"}),
        ("--consent=form 8", "Calm", "form 8", {"language": "Spanish"}),
        ("--description=", "", "form 8", {"language": "Spanish"}),
    ]:
        assert voices("edit", "ann", option).returncode == 0
        voice = client.voice("Ann")
        assert (voice.name, voice.description, voice.notes["consent"]) == ("Ann", description, consent)
        assert json.loads(voice.notes["defaults"]) == defaults
    assert client.voice_clip("Ann") == clip("voice_a")


@pytest.mark.parametrize(
    ("default", "message"),
    [
        ("language=klingon", "language 'klingon'"),
        ("emo_voice=nobody", "none called 'nobody'"),
        ("speed=9", "speed"),
    ],
)
def test_a_default_that_would_fail_every_request_is_refused(voices, client, default, message):
    before = client.register_voice("Ann", clip("voice_a"))
    for words in (["register", "Ann", "b.wav"], ["edit", "Ann"]):
        result = voices(*words, f"--default={default}")
        assert result.returncode == 1 and message in result.stderr
    assert client.voice("Ann") == before


def test_the_gateways_own_default_language_is_checked(command, server, exported):
    for words in (["gateway", f"--url={server('tiny-2.5').grpc}"], ["serve", "--gateway", *FREE_PORTS]):
        repository = [f"--repository={exported('tiny-2.5')}"] * (words[0] == "serve")
        result = command(*words, *repository, "--default=language=klingon")
        assert result.returncode == 1 and "lang must be" in result.stderr


def test_the_gateway_creates_replaces_edits_restores_and_downloads(gateway, client):
    def upload(audio, **fields):
        form = {"name": "a/b", "consent": "form 7"} | fields
        return gateway.http.post(
            "/v1/audio/voices", data=form, files={"audio_sample": ("x", audio, "text/html")}
        )

    path = "/v1/audio/voices/a%2Fb"
    assert upload(clip("voice_a"), replace="false", defaults='{"speed": 2}').json()["replaced"] is None
    refused = upload(clip("voice_b"), replace="false")
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "voice_exists")
    assert upload(clip("voice_b"), name="A/B").json()["replaced"] == "a/b"
    assert gateway.http.post(f"{path}/restore").json()["voice"]["defaults"] == {"speed": 2}
    audio = gateway.http.get(f"{path}/audio")
    assert (audio.content, audio.headers["content-type"]) == (clip("voice_a"), "application/octet-stream")

    client.register_voice("Mood", clip("voice_b"))
    voice = gateway.http.patch(path, json={"defaults": {"speed": None, "emo_voice": "mood"}}).json()["voice"]
    assert (voice["consent"], voice["defaults"]) == ("form 7", {"emo_voice": "mood"})
    for body in ({"consent": " "}, {"descripton": "Calm"}, {"defaults": {"language": "klingon"}}):
        assert gateway.http.patch(path, json=body).status_code == 400
    assert gateway.http.patch("/v1/audio/voices/nobody", json={}).status_code == 404
    client.delete_voice("Mood")
    assert "default emo_voice was not used" in gateway.speak(voice="a/b").headers["x-warnings"]


@pytest.mark.slow
def test_each_change_is_logged_and_a_deleted_voice_leaves_memory_too(exported, capfd):
    name = "Logged\u202e"
    with Server(exported("tiny-2.5")) as running, Client(running.grpc) as client:
        client.register_voice(name, clip("voice_a"), "A private note")
        client.register_voice(name, clip("voice_b"))
        client.edit_voice(name, notes={"consent": "A private note"})
        client.restore_voice(name)
        client.speak("Hi.", voice=name, **QUICK)
        with_it = running.metric("indextts_voice_cache_bytes")
        client.delete_voice(name)
        wait_for(lambda: running.metric("indextts_voice_cache_bytes") < with_it)
    log = capfd.readouterr().err
    changes = [line.split()[3] for line in log.splitlines() if ascii(name) in line]
    assert changes == ["registered", "replaced", "edited", "restored", "deleted"] and "private" not in log


@pytest.mark.parametrize("seed", range(2))
def test_two_servers_at_once_lose_no_voice_and_keep_nothing_of_a_deleted_one(server, voices_dir, seed):
    """In each round, four callers of two servers work on the same names. Then every version is counted."""
    choose, before = random.Random(seed), set(voices_dir.iterdir())
    versions = {name: set() for name in ("Ann", "Ben", "Zoë")}

    def act(client, name, action, number):
        """Returns the digest and the consent of a version that it has added."""
        spelt, audio = (
            random.Random(number).choice([name, name.upper()]),
            wav(noise(1, 8000, seed=number), 8000),
        )
        with suppress(UnknownVoice, VoiceExists):
            if action in ("register", "create"):
                client.register_voice(
                    spelt, audio, notes={"consent": str(number)}, replace=action == "register"
                )
                return hashlib.sha256(audio).hexdigest(), str(number)
            if action == "edit":
                client.edit_voice(spelt, f"Edit {number}")
            elif action == "speak":
                client.speak("Hi.", voice=spelt, max_mel_tokens=1, diffusion_steps=1)
            elif action == "delete":
                client.delete_voice(spelt)
            else:
                with suppress(InvalidRequest):
                    client.restore_voice(spelt)

    def found(client, name):
        """Restores until the versions repeat, so it ends where it began."""
        seen, voice = set(), client.voice(name)
        while voice and (voice.sha256, voice.notes["consent"]) not in seen:
            assert hashlib.sha256(client.voice_clip(name)).hexdigest() == voice.sha256
            seen.add((voice.sha256, voice.notes["consent"]))
            with suppress(InvalidRequest):
                voice = client.restore_voice(name)
        return seen

    with (
        Client(server("tiny-2.5").grpc) as one,
        Client(server("tiny-2.0").grpc) as other,
        ThreadPoolExecutor(4) as pool,
    ):
        for turn in range(6):
            doomed = choose.choice(list(versions))
            actions = ["register"] * 3 + ["create", "edit", "restore", "restore", "speak"]
            calls = [(choose.choice(list(versions)), choose.choice(actions)) for _ in range(16)]
            calls.insert(choose.randrange(16), (doomed, "delete"))
            running = [
                pool.submit(act, [one, other][n % 2], *call, 100 * turn + n) for n, call in enumerate(calls)
            ]
            added = [(name, each.result()) for (name, _), each in zip(calls, running, strict=True)]
            for name in versions:
                new, left = {each for owner, each in added if owner == name and each}, found(other, name)
                # Whether a registration came before the deletion or after it is the servers' to say.
                assert left <= new if name == doomed else left == versions[name] | new
                versions[name] = left
        for name in versions:
            act(one, name, "delete", 0)
    assert {path.name for path in set(voices_dir.iterdir()) - before} <= {".lock"}
