"""The web page, in headless Chromium."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.gateways import Gateway, cancels_its_work
from tests.support.kit import clip
from tests.support.servers import wait_for
from tests.support.sounds import decode

MARKUP = '<img src=x onerror="window.ran=1"><b>Bold</b>'
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
# Counts the pieces that were given to the loudspeaker.
LISTENER = """{
  const start = AudioBufferSourceNode.prototype.start;
  window.played = 0;
  AudioBufferSourceNode.prototype.start = function (...times) { window.played++; start.apply(this, times); };
}"""
OUTSIDER = """async (url) => {
  const body = JSON.stringify({ input: "Hi.", max_new_tokens: 2 });
  await fetch(`${url}/v1/audio/speech`, { method: "POST", mode: "no-cors", body }).catch(() => {});
  await new Promise((refused, opened) => {
    const socket = new WebSocket(`${url.replace("http", "ws")}/v1/audio/speech/stream`);
    Object.assign(socket, { onerror: refused, onopen: opened });
  });
}"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    paths = [
        os.environ.get("CHROMIUM"),
        *map(shutil.which, ("chromium", "chromium-browser", "google-chrome")),
    ]
    if not (path := next(filter(None, paths), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE + MICROPHONE)


@pytest.fixture
def page(browser, gateway):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda request: (
                gateway.url in request.url or request.url.startswith("data:") or faults.append(request.url)
            ),
        )
        page.add_init_script(LISTENER)
        page.goto(gateway.url)
        yield page
        assert not faults


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return Path(started.value.path()).read_bytes()


def test_upload_save_speak_and_download_with_markup_staying_text(page, client, forgets_voices):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload a clip").click()
    chooser.value.set_files({"name": f"{MARKUP}.wav", "mimeType": "audio/wav", "buffer": clip("voice_b")})
    page.get_by_label("Name of the voice").fill(MARKUP)
    page.get_by_label("The speaker agrees").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#voice-status")).to_have_text(f"Saved “{MARKUP}”.")
    expect(page.locator("#voice option:checked")).to_have_text(MARKUP)

    text = "<b>Hi</b> <img src=x>"
    page.get_by_label("Text", exact=True).fill(text)
    for label, value in {"Happy": "0.5", "Pace": "2", "Seed": "1"}.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#segments span")).to_have_text([text])
    assert not page.locator("main img, main b").count() and not page.evaluate("window.ran")

    controls = {
        "ref_audio": clip("voice_b"),
        "emo_vector": [0.5] + [0] * 7,
        "duration_factor": 0.5,
        "seed": 1,
    }
    expected = np.concatenate([chunk.samples for chunk in client.stream(text, **controls)])
    samples, rate = decode(download(page, "Download audio"))
    assert rate == 22050 and page.evaluate("window.played") > 1
    np.testing.assert_allclose(samples, expected, atol=2 / 32767)
    assert download(page, "VTT").decode().endswith("\n&lt;b&gt;Hi&lt;/b&gt; &lt;img src=x&gt;\n\n")
    assert download(page, "SRT").startswith(b"1\n00:00:00,000 --> ")

    client.delete_voice(MARKUP)
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#speech-error")).to_contain_text(MARKUP)
    assert not page.locator("main img, main b").count()


def test_a_browser_gives_the_key_as_a_password_and_another_sites_page_gets_nowhere(browser, server, gateway):
    running, credentials = server("tiny-2.5"), {"username": "", "password": "open"}
    with (
        Gateway(f"--url={running.grpc}", "--api-key=open") as locked,
        browser.new_context(http_credentials=credentials) as context,
    ):
        page = context.new_page()
        page.goto(locked.url)
        assert page.evaluate("fetch('v1/models').then((answer) => answer.status)") == 200

        page.goto(f"http://{running.metrics}/metrics")  # Another origin, with no policy of its own.
        wait_for(running.is_idle)
        before = running.metric("indextts_requests_total")
        page.evaluate(OUTSIDER, gateway.url)
        assert running.metric("indextts_requests_total") == before


def test_by_keyboard_on_a_phone_a_recording_is_heard_while_it_streams_and_stopped(page, server):
    page.set_viewport_size({"width": 320, "height": 640})
    page.keyboard.press("Tab")
    page.keyboard.insert_text("Good morning. " * 200)
    while page.evaluate("document.activeElement.id") != "record":
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.id"), "Tab passed the Record button"
    page.keyboard.press("Enter")
    expect(page.locator("#record")).to_have_text("Stop recording")
    page.wait_for_timeout(2000)
    page.keyboard.press("Enter")
    expect(page.locator("#voice option:checked")).to_have_text("New: your recording")

    with cancels_its_work(server("tiny-2.5")):
        page.keyboard.press("Control+Enter")
        expect(page.locator("#status")).to_contain_text("Speaking")
        assert page.evaluate("window.played") and not server("tiny-2.5").is_idle()
        page.keyboard.press("Escape")
        expect(page.locator("#status")).to_have_text("Stopped.")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
