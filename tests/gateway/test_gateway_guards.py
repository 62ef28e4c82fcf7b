"""Who may use the gateway, and what a request cannot make it do."""

import base64
import os
import re
import socket

import openai
import pytest
from websockets.exceptions import InvalidStatus

from indextts_gateway import app
from indextts_gateway.http import speech, status, voices
from testkit.conformance.kit import clip
from testkit.gateways import Gateway

KEY = "sésame open"
BEARER = {"Authorization": f"Bearer {KEY}".encode()}
ROUTES = [
    (method, re.sub("{.*}", "x", route.path))
    for router in (app.router, status.router, speech.router, voices.router)
    for route in router.routes
    for method in sorted(route.methods)
    if route.path != "/health"
]


@pytest.fixture(scope="module")
def locked(server):
    options = [f"--url={server('tiny-2.5').grpc}", "--max-body-mb=1", "--allow-host=tts.example.org"]
    with Gateway(*options, env=os.environ | {"INDEXTTS_API_KEY": KEY}) as running:
        yield running


@pytest.mark.parametrize(("method", "path"), [*ROUTES, ("GET", "/web/page.js"), ("GET", "/health/x")])
def test_every_route_but_health_needs_the_key(locked, method, path):
    for wrong in ("", "Bearer", "Bearer s", f"Bearer {KEY}x", KEY, "Basic !"):
        answer = locked.http.request(method, path, headers={"Authorization": wrong.encode()})
        assert (answer.status_code, answer.json()["error"]["code"]) == (401, "invalid_api_key")
    assert locked.http.request(method, path, headers=BEARER).status_code in (200, 400, 404)


def test_the_key_as_the_sdk_a_browser_and_a_socket_send_it(locked):
    assert locked.http.get("/health").status_code == 200
    with pytest.raises(openai.AuthenticationError):
        locked.openai("wrong").models.list()
    basic = {"Authorization": "Basic " + base64.b64encode(f"anyone:{KEY}".encode()).decode()}
    assert locked.http.get("/").headers["www-authenticate"].startswith("Basic")
    assert locked.http.get("/", headers=basic).status_code == 200
    with pytest.raises(InvalidStatus, match="401"), locked.socket():
        pass
    with locked.socket(additional_headers=basic) as connection:
        connection.send("{}")
        assert "session.config" in connection.recv(10)


def test_a_large_body_is_refused_whether_or_not_it_declares_its_size(locked):
    for content in (b" " * 1_000_001, iter([b" " * 100_000] * 11)):
        answer = locked.http.post("/v1/audio/speech", content=content, headers=BEARER)
        assert (answer.status_code, answer.json()["error"]["code"]) == (413, "body_too_large")
    assert locked.http.post("/v1/audio/speech", content=b" " * 1_000_000, headers=BEARER).status_code == 400


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        (
            {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
            403,
        ),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ({"Host": "triton:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
    ],
)
def test_another_sites_page_cannot_use_it(gateway, headers, status):
    """The names are only written in headers. Every request goes to the test's own gateway."""
    answer = gateway.http.get("/v1/audio/voices", headers=headers)
    assert answer.status_code == status and "access-control-allow-origin" not in answer.headers


def test_another_site_may_link_to_the_page_but_not_frame_it_or_open_the_socket(gateway, locked):
    answer = gateway.http.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"})
    assert answer.status_code == 200 and "frame-ancestors 'none'" in answer.headers["content-security-policy"]
    with pytest.raises(InvalidStatus, match="403"), gateway.socket(origin="https://other.example"):
        pass
    for origin, expected in {"https://other.example": 403, "https://tts.example.org": 200}.items():
        assert locked.http.get("/v1/models", headers=BEARER | {"Origin": origin}).status_code == expected


def test_it_fetches_no_address_and_opens_no_path(gateway, tmp_path):
    (path := tmp_path / "me.wav").write_bytes(clip("voice_a"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for place in (f"http://127.0.0.1:{listener.getsockname()[1]}/me.wav", path.as_uri(), str(path)):
            extras = [{"extra_params": {name: place}} for name in ("ref_audio", "emo_audio")]
            for fields in ({"ref_audio": place}, *extras):
                assert "must be a data: URL" in gateway.speak(**fields).json()["error"]["message"]
                batch = gateway.http.post(
                    "/v1/audio/speech/batch", json={"items": [{"input": "Hi.", **fields}]}
                )
                assert "must be a data: URL" in batch.text
        assert gateway.speak(voice=str(path)).status_code == 400
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert gateway.http.get("/web/%2e%2e/app.py").status_code == 404
