"""The web page, in headless Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from testkit.conformance.kit import clip
from testkit.gateways import Gateway, cancels_its_work
from testkit.servers import Server, wait_for
from testkit.sounds import decode, wav
from tests.support.browsers import chromium, opened
from tests.support.labels import label_in
from tests.support.page import ENDLESS_TEXT, download, fill, press, shorten, speak, upload
from tests.support.tiers import slow

MARKUP = '<img src=x onerror="window.ran=1"><b>Bold</b>'
OUTSIDER = """async (url) => {
  const body = JSON.stringify({ input: "Hi.", max_new_tokens: 2 });
  await fetch(`${url}/v1/audio/speech`, { method: "POST", mode: "no-cors", body }).catch(() => {});
  await new Promise((refused, opened) => {
    const socket = new WebSocket(`${url.replace("http", "ws")}/v1/audio/speech/stream`);
    Object.assign(socket, { onerror: refused, onopen: opened });
  });
}"""
INVITED = """async (url) => {
  const answer = await fetch(`${url}/v1/models`, { headers: { Authorization: "Bearer open" } });
  const offers = ["indextts", "bearer.open"];
  const socket = new WebSocket(`${url.replace("http", "ws")}/v1/audio/speech/stream`, offers);
  await new Promise((onopen, onerror) => Object.assign(socket, { onopen, onerror }));
  return [answer.status, answer.headers.has("X-Request-Id")];
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module", params=["open", slow("")], ids=["with a key", "with no key"])
def key(request):
    return request.param


@pytest.fixture(scope="module")
def front(server, key):
    running = server("tiny-2.5")
    with Gateway(
        f"--url={running.grpc}", f"--api-key={key}", f"--allow-origin=http://{running.metrics}"
    ) as gateway:
        yield gateway


@pytest.fixture
def page(browser, front, key):
    with opened(browser, front.url, key) as page:
        yield page


def test_upload_save_speak_and_download_with_markup_staying_text(page, client, forgets_voices):
    shorten(page)
    upload(page, f"{MARKUP}.wav", clip("voice_b"))
    fill(page, **{"Name of the voice": MARKUP})
    page.get_by_label("The speaker agrees").check()
    press(page, "Save")
    expect(page.locator("#voice-status")).to_have_text(f"Saved “{MARKUP}”.")
    expect(page.locator("#voice option:checked")).to_have_text(MARKUP)

    text = "<!-- hush -->`<b>Hi</b> <img src=x>`"
    speak(page, Text=text, Happy="0.5", Pace="2", Seed="1")
    expect(page.locator("#transcript span")).to_have_text(["<b>Hi</b> <img src=x>"])
    controls = {"voice": MARKUP, "emo_vector": [0.5] + [0] * 7, "duration_factor": 0.5, "seed": 1}
    chunks = client.stream(text, max_mel_tokens=40, first_chunk_ms=600, **controls)
    samples, rate = decode(download(page))
    assert rate == 22050 and page.evaluate("window.played")
    np.testing.assert_allclose(samples, np.concatenate([chunk.samples for chunk in chunks]), atol=2 / 32767)
    assert label_in(download(page))["ContentProducer"] == "indextts-triton"
    expect(page.locator("#model")).to_be_hidden()
    assert download(page, "VTT").decode().endswith("\n&lt;b&gt;Hi&lt;/b&gt; &lt;img src=x&gt;\n\n")
    assert download(page, "SRT").startswith(b"1\n00:00:00,000 --> ")

    client.delete_voice(MARKUP)
    press(page, "Speak")
    expect(page.locator("#voice-error")).to_have_text(
        f"The voice “{MARKUP}” has been deleted. Choose another."
    )
    expect(page.locator("#voice option")).to_have_text(["The server’s default"])
    assert not page.locator("main img, main b").count() and not page.evaluate("window.ran")


def test_it_writes_a_scene_and_shows_who_speaks(page, client, forgets_voices):
    for name in ("Ann", MARKUP):
        client.register_voice(name, clip("voice_b"))
    page.reload()
    shorten(page)
    page.get_by_text("Write a scene").click()
    for speaker, feeling, words in [("Ann", "Sad", "Hello.\n"), (MARKUP, "As set", "Goodbye.")]:
        page.get_by_label("Speaker", exact=True).select_option(speaker)
        page.get_by_label("Feeling", exact=True).select_option(label=feeling)
        press(page, "Direct the line")
        page.keyboard.type(words.strip())
        page.keyboard.press("End")
        page.keyboard.type("\n" * words.count("\n"))
    assert (
        page.locator("#text")
        .input_value()
        .startswith('<voice name="Ann"><emotion name="sad">Hello.</emotion></voice>\n')
    )
    speak(page, Pace="2")
    expect(page.locator("#transcript b")).to_have_text(["Ann: ", f"{MARKUP}: "])
    expect(page.locator("#transcript span")).to_have_text(["Hello.", "Goodbye."])
    expect(page.locator("#takes .said")).to_have_text("Hello. Goodbye.")
    expect(page.locator("#takes .hint")).to_contain_text(f"Ann, {MARKUP} ·")
    assert b"<v Ann>Hello." in download(page, "VTT") and not page.evaluate("window.ran")


def test_takes_are_listed_taken_up_again_and_outlast_errors_a_reload_and_going_back(page, front):
    shorten(page)
    speak(page)
    sample = download(page)
    upload(page, "me.wav", clip("voice_b"))
    expect(page.locator("#voice option:checked")).to_have_text("New: me.wav")
    speak(page, Text="Second.", Pace="2", Sad="0.3")
    expect(page.locator("#takes .said")).to_contain_text(["Second.", "Hello world."])
    expect(page.locator("#takes .hint").first).to_contain_text("me.wav · pace 2× · sad 0.3 · seed ")

    fill(page, Text="😀")
    press(page, "Speak")
    expect(page.locator("#speech-error")).to_have_text("The text has no words to speak.")
    fill(page, Text="Third.")
    upload(page, "quiet.wav", clip("voice_a"))
    expect(page.locator("#voice option:checked")).to_have_text("New: quiet.wav")

    for leave in (page.reload, lambda: (page.goto(f"{front.url}/health"), page.go_back())):
        expect(page.locator("#transcript")).to_have_text("Second.")
        leave()
        expect(page.locator("#takes li")).to_have_count(2)
        expect(page.locator("#text")).to_have_value("Third.")
        expect(page.locator("#voice option:checked")).to_have_text("New: quiet.wav")
        assert page.locator("#pace").evaluate(
            "(bar) => [bar.value, bar.previousElementSibling.textContent]"
        ) == ["2", "2.00×"]
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Use again").last.click()
    speak(page)
    np.testing.assert_allclose(decode(download(page))[0], decode(sample)[0], atol=2 / 32767)


def test_a_clip_is_judged_at_once_beside_the_voice(page, tmp_path):
    (large := tmp_path / "large.wav").write_bytes(bytes(81_000_000))
    tone = np.sin(np.arange(37 * 22050) / 9) / 2
    for content, place, message in [
        (b"Just some text.", "#voice-error", "is not a sound file"),
        (wav(tone[:6615]), "#voice-error", "lasts only 0.3 seconds"),
        (wav(tone[:21400]), "#voice-error", "lasts only 0.97 seconds"),
        (wav(np.zeros(44100)), "#voice-error", "The clip is silent"),
        (b"Just some more text.", "#voice-error", "is not a sound file"),
        (large, "#voice-error", "has 81 MB"),
        (wav(tone), "#voice-status", "Only the first 15 s of audio were used. The clip"),
    ]:
        expect(page.locator("#voice option")).to_have_count(1)
        upload(page, "me.m4a", content)
        expect(page.locator(place)).to_contain_text(message)


def test_a_double_click_is_one_action_and_a_clip_chosen_during_a_save_stays(page, client, forgets_voices):
    page.get_by_role("button", name="Record").dblclick()
    expect(page.locator("#record")).to_have_text("Stop recording")
    page.wait_for_timeout(1500)
    page.get_by_role("button", name="Stop recording").dblclick()
    expect(page.locator("#voice option:checked")).to_have_text("New: your recording")
    assert page.evaluate("microphones.map((each) => each.active)") == [False]

    held = []
    page.route(
        "**/voices", lambda call: held.append(call) if call.request.method == "POST" else call.continue_()
    )
    fill(page, **{"Name of the voice": "Ann"})
    page.get_by_label("The speaker agrees").check()
    page.get_by_role("button", name="Save").dblclick()
    expect(page.locator("#save-button")).to_have_attribute("aria-busy", "true")
    page.once("dialog", lambda question: question.accept())
    upload(page, "next.wav", clip("voice_a"))
    expect(page.locator("#voice option:checked")).to_have_text("New: next.wav")
    wait_for(lambda: page.wait_for_timeout(10) or held)
    held[0].continue_()
    expect(page.locator("#voice-status")).to_have_text("Saved “Ann”.")
    expect(page.locator("#voice option:checked")).to_have_text("New: next.wav")
    assert len(held) == 1 and [voice.name for voice in client.voices()] == ["Ann"]


def test_by_keyboard_on_a_phone_a_stream_is_paused_and_stopped_and_what_was_made_stays(page, server):
    page.set_viewport_size({"width": 320, "height": 640})
    assert all(page.locator(each).bounding_box()["y"] < 600 for each in ("#voice", "#pace", "#speak"))
    page.keyboard.press("Tab")
    page.keyboard.insert_text(ENDLESS_TEXT)
    with cancels_its_work(server("tiny-2.5")):
        page.keyboard.press("Control+Enter")
        expect(page.locator("#clock")).not_to_contain_text("0:00.0 /")
        press(page, "Pause")
        position = page.locator("#position").input_value()
        page.wait_for_timeout(300)
        assert page.locator("#position").input_value() == position != "0" and not server("tiny-2.5").is_idle()
        page.keyboard.press("Escape")
        expect(page.locator("#status")).to_have_text("Stopped.")
    expect(page.locator("#takes .hint")).to_contain_text("unfinished")
    assert len(decode(download(page))[0]) > 11025
    played = page.evaluate("window.played")
    page.locator("#takes").get_by_role("button", name="Play").click()
    wait_for(lambda: page.evaluate("window.played") > played)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.slow
def test_it_says_when_the_server_is_away_keeps_what_was_made_and_recovers(
    browser, exported, client, key, forgets_voices
):
    client.register_voice("Ann", clip("voice_a"))
    first = Server(exported("tiny-2.5"), "--drain-seconds=0")
    with (
        Gateway(f"--url={first.grpc}", f"--api-key={key}") as gateway,
        opened(browser, gateway.url, key) as page,
    ):
        with first:
            page.get_by_label("Voice", exact=True).select_option(label="Ann")
            fill(page, Text=ENDLESS_TEXT)
            press(page, "Speak")
            expect(page.locator("#status")).to_contain_text("Speaking")
        expect(page.locator("#status")).to_have_text("Not finished.")
        assert len(decode(download(page))[0]) > 11025
        page.reload()
        press(page, "Speak")
        expect(page.locator("#away")).to_be_visible()
        expect(page.locator("#speech-error")).to_have_text("The server is not ready. Try again in a moment.")
        client.register_voice("Ben", clip("voice_b"))
        with Server(exported("tiny-2.5"), f"--grpc-port={first.grpc.rpartition(':')[2]}"):
            expect(page.locator("#voice option")).to_have_text(["The server’s default", "Ann", "Ben"])
            expect(page.locator("#away")).to_be_hidden()
            expect(page.locator("#speech-error")).to_be_empty()
        expect(page.locator("#voice option:checked")).to_have_text("Ann")
        expect(page.locator("#takes li")).to_have_count(1)


def test_another_sites_page_gets_nowhere_unless_it_is_named(browser, server, gateway, front):
    running = server("tiny-2.5")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"http://{running.metrics}/metrics")  # Another origin, with no policy of its own.
        wait_for(running.is_idle)
        before = running.metric("indextts_requests_total")
        page.evaluate(OUTSIDER, gateway.url)
        assert running.metric("indextts_requests_total") == before
        assert page.evaluate(INVITED, front.url) == [200, True]


def test_the_page_offers_the_models_and_a_take_keeps_its_own(browser, server):
    table = [f"--model={name}={server('tiny-2.5').grpc}" for name in ("newer", "older")]
    with Gateway(*table) as gateway, opened(browser, gateway.url, "") as page:
        shorten(page)
        page.locator("#model").select_option("older")
        speak(page, Text="Hi.")
        assert 'model="older",status="ok"} 1' in gateway.http.get("/metrics").text
        page.reload()
        expect(page.locator("#model")).to_have_value("older")
        page.locator("#model").select_option("newer")
        press(page, "Use again")
        expect(page.locator("#model")).to_have_value("older")
        played = page.evaluate("""async () => {
          const { samplesOf, toWav } = await import("./web/wav.js");
          return [...(await samplesOf(toWav([Int16Array.of(1, 2, 3)], "{}")))];
        }""")
        assert played == [1, 2, 3], "the tag is not taken for samples"
