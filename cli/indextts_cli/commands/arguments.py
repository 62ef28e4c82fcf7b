"""Turns the options that several commands share into controls, audio formats and connections."""

import asyncio
import os
import re
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from indextts_client import AudioFormat, Label, Tls
from indextts_client.async_client import DEFAULT_URL, AsyncClient
from indextts_client.audio.formats import container_of
from indextts_client.controls import CLIP_OF, CONTROLS

from ..bulk.cues import words_of_subtitles
from ..bulk.directions import EMOTION_KEYS, option_controls
from ..errors import CommandError, as_mistake, with_exit_status
from ..files.chapters import prose_of
from ..files.text_files import decode, read_text
from ..files.user_paths import Inputs, clip_or_name, require_writable
from ..local_server import local_server

if TYPE_CHECKING:
    from indextts_client.defaults import Defaults

BULK_RETRIES = 6  # They take about 15 s, in which a full queue may clear.
INPUT_ROLES = {
    **dict.fromkeys(["file", "batch_file", "list", "script"], "the text"),
    **dict.fromkeys(["tls_ca", "tls_certificate", "tls_key"], "a file for TLS"),
    "sheet": "the sheet",
    "glossary": "the glossary",
}


def controls_of(arguments: Namespace) -> dict[str, Any]:
    """Returns the controls that were given. A clip is a `Path`, which may not exist."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    controls = {name: value for name, value in given.items() if name in CONTROLS}
    for name in CLIP_OF:
        if name in controls:
            controls |= clip_or_name(name, controls.pop(name), Path())
    if "glossary" in controls:
        controls["glossary"] = read_text(controls["glossary"], given.get("text_encoding"))
    upstreams = {name: value for name, value in given.items() if name in (*EMOTION_KEYS, "emotion_weight")}
    return option_controls(upstreams, controls)


def inputs_of(arguments: Namespace, controls: dict[str, Any]) -> Inputs:
    """Returns the files that the command's options name for reading."""
    inputs = Inputs()
    inputs.add_clips(controls)
    for option, role in INPUT_ROLES.items():
        inputs.add(vars(arguments).get(option), role)
    return inputs


def text_of(arguments: Namespace) -> str:
    """Returns the text of `speak` or `read`, from its argument, its file or standard input."""
    if arguments.file and arguments.file != Path("-"):
        return _words_in(read_text(arguments.file, arguments.text_encoding), arguments.file, arguments)
    if arguments.text not in (None, "-"):
        return str(arguments.text)
    if sys.stdin.isatty() and not (arguments.text or arguments.file):
        raise CommandError("give the text as an argument, with --file, or on standard input")
    content = decode(sys.stdin.buffer.read(), "standard input", arguments.text_encoding)
    return _words_in(content, Path("standard input"), arguments)


def _words_in(content: str, path: Path, arguments: Namespace) -> str:
    words = words_of_subtitles(content, path, arguments.lang)
    return prose_of(content, path.suffix) if words is None else words


def format_in(container: str, arguments: Namespace) -> AudioFormat:
    """Returns the format that the audio options give in this container."""
    names = ("sample_rate", "encoding", "loudness", "bit_rate", "peak")
    with as_mistake():
        return AudioFormat(
            container, **{name: vars(arguments)[name] for name in names}, label=label_of(arguments)
        )


def label_of(arguments: Namespace) -> Label | None:
    with as_mistake():
        return Label.of_options(arguments.provider, arguments.label.replace(",", " ").split())


def output_format(arguments: Namespace, path: Path) -> AudioFormat:
    """Returns the format of an output file, and checks that the file can be written."""
    with as_mistake():
        audio_format = format_in(container_of(path), arguments)
    require_writable(path)
    return audio_format


def defaults_of(arguments: Namespace) -> "Defaults":
    from indextts_client.defaults import Defaults  # Pydantic is loaded only for the commands that use it.

    with as_mistake():
        return Defaults.of_options(arguments.default)


def api_keys_of(arguments: Namespace) -> list[str]:
    """Returns those of --api-key, or else those of its variable, which has one on each line."""
    return list(filter(None, arguments.api_key or os.environ.get("INDEXTTS_API_KEY", "").splitlines()))


def origins_of(arguments: Namespace) -> list[str]:
    """Returns the sites of --allow-origin as a browser names them."""
    origins = [origin.lower().rstrip("/") for origin in arguments.allow_origin]
    for origin in origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*\s]+", origin):
            raise CommandError(
                f"--allow-origin must be one site with no path, such as https://app.example: {origin}"
            )
    return [re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin) for origin in origins]


def tls_of(arguments: Namespace) -> Tls | None:
    files = arguments.tls_ca, arguments.tls_certificate, arguments.tls_key
    for file in files:
        if file and not file.is_file():
            raise CommandError(f"there is no file {file}")
    return Tls(*files) if any(files) else None


def split_urls(given: str | list[str] | None) -> list[str]:
    """Lists the servers of --url, which may be repeated and may hold commas."""
    if isinstance(given, list):
        given = ",".join(given)
    urls = given or os.environ.get("INDEXTTS_URL") or DEFAULT_URL
    return [url.strip() for url in urls.split(",")]


@contextmanager
def server_urls(url: str | list[str] | None, repository: Path | None) -> Iterator[list[str]]:
    """Yields the servers of --url, or runs a server on --repository and yields that."""
    if repository:
        with local_server(repository) as address:
            yield [address]
    else:
        yield split_urls(url)


def run_with_client(arguments: Namespace, work: Callable[[AsyncClient], Awaitable[None]]) -> None:
    """Runs the work of `batch` or `dub` on an event loop, with a client that is patient with a full queue."""

    async def connected(urls: list[str]) -> None:
        async with AsyncClient(urls, retries=BULK_RETRIES, tls=tls_of(arguments)) as client:
            await work(client)

    with server_urls(arguments.url, arguments.repository) as urls, with_exit_status():
        asyncio.run(connected(urls))
