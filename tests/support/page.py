"""Works the web page as a person would."""

from pathlib import Path

from playwright.sync_api import expect

ENDLESS_TEXT = "Good morning. " * 200


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def fill(page, **values):
    for label, value in values.items():
        page.get_by_label(label, exact=True).fill(value)


def shorten(page):
    """A random talker seldom stops, and the page has no control for that."""
    page.route(
        "**/speech",
        lambda call: call.continue_(post_data=call.request.post_data_json | {"max_new_tokens": 40}),
    )


def speak(page, **values):
    takes = page.locator("#takes li").count()
    fill(page, **values)
    press(page, "Speak")
    expect(page.locator("#takes li")).to_have_count(takes + 1)
    expect(page.locator("#status")).to_have_text("Done.")


def download(page, name="Download"):
    with page.expect_download() as started:
        press(page, name)
    return Path(started.value.path()).read_bytes()


def upload(page, name, content):
    with page.expect_file_chooser() as chooser:
        press(page, "Upload a clip")
    chooser.value.set_files(
        content if isinstance(content, Path) else {"name": name, "mimeType": "", "buffer": content}
    )
