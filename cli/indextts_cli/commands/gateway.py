"""The `gateway` command, which serves the OpenAI API and the web page in front of running servers."""

import ipaddress
import logging
import os
import re
import socket
import sys
import threading
from argparse import Namespace
from contextlib import suppress

import uvicorn

from indextts_client import AsyncClient, Client, InvalidRequest, TimedOut, Tls, Unavailable
from indextts_gateway.accounts.caller import Service
from indextts_gateway.accounts.keys import BadKeys, Keys
from indextts_gateway.app import create_app
from indextts_gateway.limits.connections import HttpConnection, SocketConnection
from indextts_gateway.limits.guards import Rules
from indextts_gateway.request_log import LOG
from indextts_gateway.routing import Models
from indextts_protocol.voices import language_code
from indextts_runtime.open_files import allow_many_files
from indextts_runtime.tracing import tracer_provider

from ..console import warn
from ..errors import CommandError, as_mistake
from ..local_server import report_ready
from .arguments import api_keys_of, defaults_of, label_of, origins_of, split_urls, tls_of

DRAIN_SECONDS = 600  # After SIGTERM it waits this long for requests, as `serve` does.
CHECK_SECONDS = 5
FLUSH_SECONDS = 5  # Once `serve` has gone, only finished audio is left to send.
MODEL = re.compile(r"([\w./:@+-]{1,100})=(.+)", re.ASCII)  # A name goes into a header as it is.


def run(arguments: Namespace) -> None:
    rules = Rules(
        arguments.allow_host,
        arguments.max_body_mb * 1_000_000,
        arguments.answer_buffer_mb << 20,
        origins_of(arguments),
    )
    table = _model_table(arguments)
    pools = list(table.values()) or [split_urls(arguments.url)]
    if any(url.startswith("http") and "://" in url for urls in pools for url in urls):
        raise CommandError("the gateway needs Triton's gRPC address, as only gRPC can cancel a request")
    with as_mistake():
        clients = [AsyncClient(urls, tls=tls_of(arguments)) for urls in pools]
        models = Models(dict(zip(table, clients, strict=True)) if table else clients[0])
        service = Service(models, _keys_of(arguments), defaults_of(arguments), label_of(arguments))
        app = create_app(service, rules, tracer_provider("indextts-gateway"))
    if language := service.defaults.language:
        for urls in pools:
            _check_language(language, urls, tls_of(arguments))
    LOG.addHandler(logging.StreamHandler())
    LOG.setLevel(logging.INFO)
    LOG.propagate = False
    config = uvicorn.Config(
        app,
        http=HttpConnection,
        ws=SocketConnection,
        ws_per_message_deflate=False,  # Audio hardly shrinks, and a small message could unpack to 40 MB.
        log_level="warning",
        server_header=False,
        ws_max_size=rules.max_body,
        timeout_graceful_shutdown=FLUSH_SECONDS if arguments.stop_with_stdin else DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    allow_many_files()  # Each connection takes a file, and so does each long answer.
    with _listen(arguments.host, arguments.port) as listener:
        host, port = listener.getsockname()[:2]
        if not service.keys.are_needed and not ipaddress.ip_address(host).is_loopback:
            warn(f"there is no API key, so anyone who can reach {host} can speak and change the voices")
        if arguments.stop_with_stdin:
            threading.Thread(target=_stop_with_stdin, args=(server,), daemon=True).start()
        url = _local_url(host, port)
        print(f"Gateway at {url}", flush=True)
        if arguments.notify_fd is not None:
            report_ready(arguments.notify_fd, {"http": url})
        server.run([listener])


def _keys_of(arguments: Namespace) -> Keys:
    try:
        return Keys(api_keys_of(arguments), arguments.keys)
    except BadKeys as error:
        raise CommandError(str(error)) from None


def _model_table(arguments: Namespace) -> dict[str, list[str]]:
    """Returns each model's servers. A name that is repeated has those of each."""
    if arguments.model and arguments.url:
        raise CommandError("--model takes the place of --url; give each server as --model NAME=URL")
    table: dict[str, list[str]] = {}
    for option in arguments.model:
        if not (given := MODEL.fullmatch(option)):
            raise CommandError(
                f"--model must be NAME=URL, with ASCII letters, digits and _./:@+- as NAME: {option}"
            )
        table.setdefault(given[1], []).extend(split_urls(given[2]))
    return table


def _check_language(language: str, urls: list[str], tls: Tls | None) -> None:
    """Only a server knows its languages, and the gateway may start before any does."""
    try:
        with (
            suppress(Unavailable, TimedOut),
            Client(urls, timeout=CHECK_SECONDS, retries=0, tls=tls) as client,
        ):
            client.read("a", lang=language_code(language))
    except InvalidRequest as error:
        raise CommandError(f"--default language={language}: {error}") from None


def _local_url(host: str, port: int) -> str:
    """Returns where a browser on this machine finds the gateway."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise CommandError(
            f"the gateway cannot listen on {host}, port {port}: {error}. "
            "Choose another with --port, or with --gateway-port for serve."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # A small chunk would wait 40 ms.
    return listener


def _stop_with_stdin(server: uvicorn.Server) -> None:
    """Stops the gateway when its parent's pipe closes, which happens however `serve` ends."""
    os.read(sys.stdin.fileno(), 1)
    server.should_exit = True
