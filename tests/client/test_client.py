"""The Python client, against the real server."""

import asyncio
import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import trustme
from anyio.from_thread import start_blocking_portal

import indextts_client
from indextts_client import (
    AsyncClient,
    Client,
    InvalidRequest,
    OutdatedServer,
    Speech,
    TimedOut,
    Tls,
    Unavailable,
    UnknownVoice,
)
from indextts_client.transports import pool
from indextts_protocol import VERSION
from indextts_protocol.table import TABLE
from testkit.conformance.kit import clip
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, cancels_its_work
from testkit.servers import wait_for

TWO = "Is the coffee ready? Nothing is better than warm bread."
REQUEST = QUICK | {"ref_audio": clip("voice_a"), "seed": 4, "max_text_tokens_per_segment": 24}


@pytest.fixture(params=["grpc", "http"])
def url(request, server):
    return f"{request.param}://{getattr(server('tiny-2.5'), request.param)}"


@pytest.fixture
def proxy():
    """Passes TCP on to an address, with TLS in front if asked. It can turn its first callers away."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    def start(address, context=None, refusals=0):
        callers = []

        async def serve(reader, writer):
            callers.append(writer)
            if len(callers) <= refusals:
                return writer.close()
            far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
            with suppress(asyncio.CancelledError):
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

        listening = portal.call(partial(asyncio.start_server, serve, "127.0.0.1", 0, ssl=context))
        port = listening.sockets[0].getsockname()[1]
        return f"127.0.0.1:{port}", callers

    with start_blocking_portal() as portal:
        yield start


@pytest.mark.parametrize("model", ["tts", "tts_stream"])
def test_triton_serves_the_inputs_of_the_table(server, model):
    metadata = json.loads(server("tiny-2.5").fetch("GET", f"/v2/models/{model}")[1])
    served = {tensor["name"]: (tensor["datatype"], tensor["shape"]) for tensor in metadata["inputs"]}
    assert served == {name: (entry.datatype, [entry.length]) for name, entry in TABLE.items()}


def test_every_public_name_can_be_imported():
    assert all(getattr(indextts_client, name) for name in indextts_client.__all__)


def test_sync_async_whole_and_streamed_all_give_the_servers_result(server, url, tmp_path):
    expected = server("tiny-2.5").speak(TWO, **REQUEST, emo_vector=[0.3] + [0] * 6 + [1.2])
    (path := tmp_path / "me.wav").write_bytes(clip("voice_a"))
    request = REQUEST | {
        "ref_audio": path,
        "emo_vector": (0.3, *[0] * 6, 1.2),
        "stream_by_segment": True,
        "lang": None,
    }

    async def call():
        async with AsyncClient(url) as client, client.stream(TWO, **request) as chunks:
            return [await client.speak(TWO, **request), Speech.join([chunk async for chunk in chunks])]

    with Client(url) as client:
        results = [
            client.speak(TWO, **request),
            Speech.join(client.stream(TWO, **request)),
            *asyncio.run(call()),
        ]

    for speech in results:
        np.testing.assert_allclose(speech.samples, expected.audio, atol=1e-5)
        assert speech.codes.tolist() == expected.codes.tolist() and (speech.seed, speech.sample_rate) == (
            4,
            22050,
        )
        assert [vars(segment) for segment in speech.segments] == [
            segment | {"takes": 1} for segment in expected.details["segments"]
        ]
        assert len(speech.segments) > 1 and speech.warnings == expected.details["warnings"]


def test_voices_keep_their_notes(url, forgets_voices):
    with Client(url) as client:
        voice = client.register_voice("Añn", clip("voice_b"), "calm", {"consent": "form 7"})
        assert voice in client.voices() and (voice.notes, voice.bytes) == (
            {"consent": "form 7"},
            len(clip("voice_b")),
        )
        named, sent = (
            client.speak("Hi.", seed=1, **QUICK, **v)
            for v in ({"voice": "AÑN"}, {"ref_audio": clip("voice_b")})
        )
        np.testing.assert_array_equal(named.samples, sent.samples)
        with pytest.raises(InvalidRequest, match="notes must be a JSON object of strings"):
            client.register_voice("Añn", clip("voice_b"), notes={"take": 2})
        client.delete_voice("añn")
        with pytest.raises(UnknownVoice):
            client.delete_voice("añn")


@pytest.mark.parametrize(
    ("given", "kind", "message"),
    [
        ({"top_p": 2}, InvalidRequest, "^top_p must be between 0 and 1"),
        ({"voice": "nobody"}, UnknownVoice, "none called 'nobody'"),
        ({"temprature": 1}, InvalidRequest, "did you mean temperature"),
        ({"top_k": 1.5}, InvalidRequest, "top_k must be a whole number"),
        ({"seed": 2**64}, InvalidRequest, "seed is out of range"),
        ({"cfg_rate": float("nan")}, InvalidRequest, "cfg_rate is out of range"),
        ({"use_random": "no"}, InvalidRequest, "true or false"),
        ({"emo_vector": [1]}, InvalidRequest, "must be 8 numbers: happy"),
        ({"ref_audio": "absent.wav"}, InvalidRequest, "cannot read absent.wav"),
        ({"lang": "\ud800"}, InvalidRequest, "valid UTF-8"),
    ],
)
def test_errors_are_named(url, given, kind, message):
    with Client(url) as client:
        for call in (client.speak, lambda *a, **k: list(client.stream(*a, **k))):
            with pytest.raises(kind, match=message) as raised:
                call("Hello.", **given)
            assert raised.value.input_name == next(iter(given.keys() & TABLE), "")
            assert "reason=" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"text": "?!"}, "nothing_to_speak"),
        ({"voice": "nobody"}, "voice_not_found"),
        ({"max_takes": 2}, "model_not_exported"),
        ({"emo_text": "glad"}, "model_not_exported"),
        ({"emo_audio": b"noise"}, "invalid_value"),
    ],
)
def test_a_refusal_carries_its_reason_and_its_input(client, given, reason):
    with pytest.raises(InvalidRequest) as raised:
        client.speak(**{"text": "Hello."} | given)
    assert (raised.value.reason, raised.value.input_name) == (reason, *given)


def test_a_text_is_read_as_it_would_be_spoken(url):
    text, controls = "Dr. Lee paid $5. " + TWO, REQUEST | {"glossary": {"bread": "toast"}}
    with Client(url) as client:
        reading, speech = client.read(text, **controls), client.speak(text, **controls)
        with pytest.raises(InvalidRequest, match="did you mean lang"):
            client.read(text, langg="en")
    assert [(x.text, x.spoken) for x in reading.segments] == [(x.text, x.spoken) for x in speech.segments]
    assert "five dollars" in reading.segments[0].spoken and "toast" in reading.segments[-1].spoken
    assert (reading.language, reading.warnings) == ("en", [])


def test_sentences_are_found_in_a_whole_text_and_in_one_that_goes_on(client):
    text = "Dr. Lee paid $5.50 for it, which is a lot. Was it worth the money? I think"
    whole, begun = client.sentences(text), client.sentences(text, is_whole=False)
    assert "".join(whole.texts) == text and whole.rest == ""
    assert [each.strip() for each in whole.texts][1:] == ["Was it worth the money?", "I think"]
    assert (begun.texts, begun.rest, begun.rest_looks_finished) == (whole.texts[:2], whole.texts[2], False)
    assert len(client.sentences(text, unit="clause").texts) == 4


def test_a_server_of_an_earlier_release_is_refused_at_once(url, monkeypatch):
    with Client(url) as client:
        assert client.info().release == VERSION
    monkeypatch.setattr(pool, "VERSION", "99.0.0")
    monkeypatch.setattr(pool, "FIRST_PAUSE", 1000)
    with Client(url, timeout=60) as client:
        calls = [client.speak, client.read, client.voice, lambda text: list(client.stream(text))]
        for call in [*calls, lambda _: client.info()]:
            with pytest.raises(OutdatedServer, match=f"release {VERSION}, and this client needs 99.0.0"):
                call("Hello.")


def test_leaving_a_stream_cancels_it_and_no_other(server, client):
    running = server("tiny-2.5")
    with cancels_its_work(running), client.stream(LONG_TEXT, **ENDLESS) as endless:
        next(endless)
        other = client.stream(TWO, **REQUEST | {"first_chunk_ms": 50})
        first = next(other)
        endless.close()
        assert len(Speech.join([first, *other]).segments) > 1
    with cancels_its_work(running):
        for _ in client.stream(LONG_TEXT, **ENDLESS):
            break


def test_finished_streams_leave_no_memory_in_the_server(server):
    running, text = server("tiny-2.5"), "Hi." + '<break time="10s"/>' * 2  # 1.8 MB of samples.
    triton = running.model_process("tts").parent()

    async def listen(client):
        for _ in range(8):
            async with client.stream(text, max_mel_tokens=1, diffusion_steps=1) as chunks:
                assert (await anext(chunks)).seconds > 20

    async def call():
        async with AsyncClient(running.grpc) as client:
            await asyncio.gather(*(listen(client) for _ in range(4)))

    asyncio.run(call())  # The first round also grows the heap to its working size.
    before = triton.memory_info().rss
    asyncio.run(call())
    wait_for(lambda: triton.memory_info().rss - before < 8e6, 5)


def test_cancelling_a_task_cancels_its_call(server):
    running = server("tiny-2.5")

    async def call():
        async with AsyncClient(running.grpc) as client:
            with cancels_its_work(running):
                task = asyncio.create_task(client.speak(LONG_TEXT, **ENDLESS))
                await asyncio.to_thread(wait_for, lambda: not running.is_idle())
                task.cancel()
                await asyncio.wait([task])

    asyncio.run(call())


def test_a_timeout_ends_the_call_and_the_work(server, url):
    with Client(url, timeout=0.3) as client:
        for call in (client.speak, lambda *a, **k: list(client.stream(*a, **k))):
            with pytest.raises(TimedOut):
                call(LONG_TEXT, **ENDLESS)
            wait_for(server("tiny-2.5").is_idle, 20)


def test_a_local_server_is_not_reached_through_the_environments_proxy(url, no_server, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://{no_server}")
    monkeypatch.setenv("http_proxy", f"http://{no_server}")
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    with Client(url, retries=0) as client:
        assert client.info().url == url


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(6) as threads:
        results = list(
            threads.map(lambda seed: Speech.join(client.stream("Hi.", seed=seed, **QUICK)), range(6))
        )
    assert [speech.seed for speech in results] == list(range(6))


def test_retries_outlast_a_short_absence_and_are_bounded(url, proxy):
    scheme, _, address = url.partition("://")
    with Client(f"{scheme}://{proxy(address, refusals=1)[0]}") as client:
        assert len(Speech.join(client.stream("Hi.", **QUICK)).samples)

    absent, callers = proxy(address, refusals=100)
    with Client(f"{scheme}://{absent}", retries=1) as client, pytest.raises(Unavailable, match=absent):
        client.speak("Hi.")
    assert len(callers) == 2 if scheme == "http" else callers  # gRPC reconnects at its own pace.


def test_tls_checks_the_server_and_shows_the_clients_certificate(url, proxy, tmp_path):
    scheme, _, address = url.partition("://")
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2", "http/1.1"])
    ours, files = authority.issue_cert("client"), [tmp_path / name for name in ("ca", "certificate", "key")]
    for pem, file in zip(
        [authority.cert_pem, ours.cert_chain_pems[0], ours.private_key_pem], files, strict=True
    ):
        pem.write_to_path(file)
    secure = f"{scheme}s://{proxy(address, context)[0]}"

    with Client(secure, tls=Tls(*files)) as client:
        assert len(client.speak("Hi.", **QUICK).samples) and list(client.stream("Hi.", **QUICK))
    for tls in (Tls(None, *files[1:]), Tls(files[0])):
        with Client(secure, tls=tls, retries=0) as client, pytest.raises(Unavailable):
            client.speak("Hi.", **QUICK)
    with pytest.raises(InvalidRequest, match="grpcs:// or https://"):
        Client(url, tls=Tls(*files))
