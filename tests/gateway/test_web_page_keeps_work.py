"""The web page shows what it plays, and loses nothing that was typed or recorded. In headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from testkit.conformance.kit import clip
from testkit.gateways import Gateway
from tests.support.browsers import chromium, opened
from tests.support.page import ENDLESS_TEXT, download, fill, press, shorten, speak, upload

SPANS = """async (take) => {
  const { spansOf } = await import("./web/timing.js");
  const spans = spansOf({ settings: { pace: "1" }, ...take });
  return spans.map(({ text, start }) => [text, Math.round(10 * start) / 10]);
}"""
# This is what release 0.2.0 left in a browser.
STORED_BY_0_2_0 = """async () => {
  const settings = { text: "Stored.", pace: "1", language: "auto", seed: "", description: "" };
  localStorage.setItem("indextts draft 1", JSON.stringify({ ...settings, text: "A draft." }));
  localStorage.setItem("indextts voice 1", '"clip"');
  const opening = indexedDB.open("indextts", 1);
  opening.onupgradeneeded = () => ["takes", "clip"].forEach((name) => opening.result.createObjectStore(name));
  await new Promise((resolve) => (opening.onsuccess = resolve));
  const writing = opening.result.transaction(["takes", "clip"], "readwrite");
  const wav = new Blob([new Uint8Array(44 + 44100)]);
  const take = { id: 1, settings, voice: {}, seconds: 1, seed: 7, wav };
  Object.assign(take, { words: [], segments: [], warnings: [] });
  writing.objectStore("takes").put(take, 1);
  writing.objectStore("clip").put(new File(["sound"], "old.wav"), "new");
  await new Promise((resolve) => (writing.oncomplete = resolve));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, gateway):
    with opened(browser, gateway.url) as page:
        yield page


def answering(page, accept):
    """Answers the page's next question, and gives a list that then holds it."""
    asked = []
    page.once(
        "dialog", lambda each: (asked.append(each.message), each.accept() if accept else each.dismiss())
    )
    return asked


def chosen_voice(page):
    return page.locator("#voice option:checked")


def test_a_sentence_is_marked_from_the_first_second_and_a_stopped_take_has_subtitles(page):
    held_to_one_segment = {
        "max_new_tokens": 600,
        "extra_params": {"repetition_penalty": 0.01, "temperature": 0},
    }
    page.route(
        "**/speech", lambda call: call.continue_(post_data=call.request.post_data_json | held_to_one_segment)
    )
    fill(page, Text=f'First `<b>` this. <!-- hush -->Then that. <break time="1s"/> {ENDLESS_TEXT}')
    press(page, "Speak")
    expect(page.locator("#transcript [aria-current]")).to_have_text("First <b> this.")
    press(page, "Stop")
    expect(page.locator("#takes .hint")).to_contain_text("unfinished")
    assert not re.search("break|hush", page.locator("#transcript").inner_text())
    assert re.match(r"1\n00:00:00,000 --> 00:00:0\d,\d+\nFirst ＜b＞ this.\n", download(page, "SRT").decode())
    assert "\nFirst &lt;b&gt; this.\n" in download(page, "VTT").decode()

    segments = [{"start": 0, "end": 2, "shown": "Good day. "}, {"start": 5, "shown": "It rains. We stay."}]
    words = [{"text": "Good", "start": 0.1}, {"text": "day", "start": 1}]
    spans = page.evaluate(SPANS, {"segments": segments, "words": words, "seconds": 5.5})
    assert spans == [["Good", 0.1], ["day", 1], ["It rains.", 5], ["We stay.", 7.1]]


def test_use_again_asks_before_it_replaces_work_and_lends_its_seed_once(page):
    shorten(page)
    upload(page, "me.wav", clip("voice_b"))
    expect(chosen_voice(page)).to_have_text("New: me.wav")
    speak(page, Text="First.", Pace="2")
    press(page, "Record")
    page.wait_for_timeout(1500)
    press(page, "Stop recording")
    expect(chosen_voice(page)).to_have_text("New: your recording")
    fill(page, Text="Typed since.")

    for button, loss in [("Use again", "your text and your unsaved clip"), ("Record", "your recording")]:
        asked = answering(page, accept=False)
        press(page, button)
        assert loss in asked[0] and page.locator("#text").input_value() == "Typed since."
        expect(chosen_voice(page)).to_have_text("New: your recording")
    answering(page, accept=True)
    press(page, "Use again")
    speak(page)
    speak(page)

    seeds = [hint.rpartition(" ")[2] for hint in page.locator("#takes .hint").all_inner_texts()]
    assert seeds[0] != seeds[1] == seeds[2]
    names = set()
    for button in page.get_by_role("button", name="Download").all():
        with page.expect_download() as started:
            button.click()
        names.add(started.value.suggested_filename)
    assert len(names) == 3


def test_each_tab_keeps_its_own_draft_and_a_new_tab_takes_up_a_closed_ones(page, gateway):
    def new_tab():
        (tab := page.context.new_page()).goto(gateway.url)
        expect(tab.locator("#speak")).to_be_enabled()
        return tab

    other = new_tab()
    for tab, name in [(other, "other"), (page, "first")]:
        fill(tab, Text=f"The {name} text.")
        upload(tab, f"{name}.wav", clip("voice_a"))
        expect(chosen_voice(tab)).to_have_text(f"New: {name}.wav")
    other.reload()
    expect(other.locator("#text")).to_have_value("The other text.")
    other.goto("about:blank")
    page.reload()
    for tab, name in [(page, "first"), (new_tab(), "other")]:
        expect(tab.locator("#text")).to_have_value(f"The {name} text.")
        expect(chosen_voice(tab)).to_have_text(f"New: {name}.wav")


def test_what_an_earlier_release_stored_in_the_browser_opens(browser, gateway):
    with browser.new_context() as context:
        (page := context.new_page()).goto(f"{gateway.url}/health")
        page.evaluate(STORED_BY_0_2_0)
        page.goto(gateway.url)
        expect(page.locator("#text")).to_have_value("A draft.")
        expect(chosen_voice(page)).to_have_text("New: old.wav")
        expect(page.locator("#transcript")).to_have_text("Stored.")
        assert len(download(page)) == 44 + 44100


def test_the_server_judges_a_name_and_a_take_knows_that_its_voice_was_replaced(page, client, forgets_voices):
    client.register_voice("Strauß", clip("voice_a"), notes={"consent": "form 7"})
    page.reload()
    shorten(page)
    page.get_by_label("Voice", exact=True).select_option(label="Strauß")
    speak(page, Text="Hi.", Pace="2")

    upload(page, "me.wav", clip("voice_b"))
    fill(page, **{"Name of the voice": "Strauss"})
    page.get_by_label("The speaker agrees").check()
    for accept in (False, True):
        assert client.voice("Strauss").notes == {"consent": "form 7"}
        with page.expect_event("dialog"):
            asked = answering(page, accept)
            press(page, "Save")
        expect(page.locator("#save-button")).to_have_attribute("aria-busy", "false")
        assert "taken by the voice 'Strauß'" in asked[0]
    expect(page.locator("#takes .hint")).to_contain_text("Strauß (changed since)")
    press(page, "Undo")
    expect(chosen_voice(page)).to_have_text("Strauß")
    expect(page.locator("#takes .hint")).not_to_contain_text("changed since")
    assert client.voice("Strauss").notes == {"consent": "form 7"}

    client.restore_voice("Strauss")
    press(page, "Use again")
    expect(page.locator("#voice-error")).to_contain_text("has been replaced or edited since that take")
    page.get_by_label("Voice", exact=True).select_option(label="The server’s default")
    expect(page.locator("#voice-error")).to_be_empty()
    expect(page.locator("#voice-status")).to_have_text("A new voice needs 1 to 15 seconds of speech.")


def test_on_a_phone_a_take_shows_that_it_plays_and_is_paused_in_its_row(page):
    page.set_viewport_size({"width": 320, "height": 640})
    shorten(page)
    speak(page, Text='Hi. <break time="9s"/> Bye.', Pace="2")
    press(page, "Stop")  # The audio is all made, and still plays.
    expect(page.locator("#stop")).to_be_disabled()
    row = page.locator("#takes li")
    row.get_by_role("button", name="Play").click()
    expect(row).to_have_attribute("aria-current", "true")
    expect(row.locator("progress")).to_be_in_viewport()
    expect(page.locator("#stop")).to_be_enabled()
    page.wait_for_timeout(300)
    row.get_by_role("button", name="Pause").click()
    paused_at = float(page.locator("#position").input_value())
    row.get_by_role("button", name="Play").click()
    expect(row.get_by_role("button", name="Pause")).to_be_visible()
    assert float(page.locator("#position").input_value()) >= paused_at > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_an_emptied_box_does_not_speak_the_example(page):
    fill(page, Text="Mine.")
    fill(page, Text="")
    press(page, "Speak")
    expect(page.locator("#speech-error")).to_have_text("The text has no words to speak.")


def test_a_refused_key_is_explained_and_asked_for_only_on_request(page, browser, server):
    refusals = []
    page.route("**/v1/**", lambda call: (refusals.append(call), call.fulfill(status=401, json={})))
    page.reload()
    expect(page.locator("#locked")).to_contain_text("needs the API key")
    press(page, "Speak")
    page.wait_for_timeout(2500)
    assert len(refusals) == 1
    page.unroute("**/v1/**")
    with page.expect_response("**/voices"):
        press(page, "Enter the key")
    expect(page.locator("#locked")).to_be_hidden()
    expect(page.locator("#speech-error")).to_be_empty()

    with Gateway(f"--url={server('tiny-2.5').grpc}", "--api-key=open") as front:
        wrong = {"username": "", "password": "wrong"}
        with browser.new_context(http_credentials=wrong) as context:
            refused = context.new_page()
            assert refused.goto(front.url).status == 401
            expect(refused.locator("p")).to_contain_text("This page needs the API key")
