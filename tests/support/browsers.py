"""Opens the web page in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
# Counts the pieces that were given to the loudspeaker, and keeps each microphone that was opened.
LISTENER = """{
  const start = AudioBufferSourceNode.prototype.start;
  window.played = 0;
  AudioBufferSourceNode.prototype.start = function (...times) { window.played++; start.apply(this, times); };
  window.microphones = [];
  const open = MediaDevices.prototype.getUserMedia;
  MediaDevices.prototype.getUserMedia = async function (wanted) {
    window.microphones.push(await open.call(this, wanted));
    return window.microphones.at(-1);
  };
}"""
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    paths = [
        os.environ.get("CHROMIUM"),
        *map(shutil.which, ("chromium", "chromium-browser", "google-chrome")),
    ]
    if not (path := next(filter(None, paths), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE + MICROPHONE)


@contextmanager
def opened(browser, url, key=""):
    """Yields the page, and fails if it had a script error or asked another site for anything."""
    credentials = {"username": "", "password": key} if key else None
    with browser.new_context(http_credentials=credentials) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request", lambda each: url in each.url or each.url.startswith("data:") or faults.append(each.url)
        )
        page.add_init_script(LISTENER)
        page.goto(url)
        expect(page.locator("#speak")).to_be_enabled()
        yield page
        assert not faults
