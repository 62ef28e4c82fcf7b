"""The `loadtest` command, which finds how many listeners a running server or gateway holds."""

import asyncio
import json
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from indextts_client.files import write_whole

from ..errors import CommandError
from ..files.user_paths import require_writable
from ..loadtest import report
from ..loadtest.listeners import Listener, gateway_listener, server_listener
from ..loadtest.rounds import Round, run_round
from .arguments import api_keys_of, controls_of, inputs_of, server_urls, tls_of

MOST_DOUBLINGS = 10
BISECTIONS = 2


def run(arguments: Namespace) -> None:
    if arguments.gateway and (arguments.url or arguments.repository):
        raise CommandError("give only one of --gateway, --url and --repository")
    if arguments.gateway and tls_of(arguments):
        raise CommandError("the --tls options are for --url; $SSL_CERT_FILE names a gateway's authority")
    if arguments.api_key and not arguments.gateway:
        raise CommandError("--api-key is for --gateway")
    controls = controls_of(arguments)
    inputs_of(arguments, controls).protect_from(arguments.output, arguments.json)
    for path in filter(None, [arguments.output, arguments.json]):
        require_writable(path)
    with server_urls(arguments.url, arguments.repository) as urls:
        if arguments.gateway:
            key = next(iter(api_keys_of(arguments)), "")
            listener = gateway_listener(arguments.gateway, key, arguments.text, controls)
        else:
            listener = server_listener(urls, tls_of(arguments), arguments.text, controls)
        rounds = asyncio.run(_test(listener, arguments))

    held = [each for each in rounds if _is_held(each, arguments)]
    best = max(held, key=lambda each: each.most_at_once, default=None)
    if best:
        print(f"It held {best.most_at_once} listeners at once, at {best.rate:g} arrivals a second")
    else:
        print("It held none of these rates")
    if arguments.json:
        figures = {"held": best.most_at_once if best else 0, "rounds": list(map(report.figures, rounds))}
        write_whole(arguments.json, json.dumps(figures, indent=2).encode())
    write_whole(arguments.output, report.plot(rounds).encode())
    print(f"Wrote {arguments.output}")


async def _test(listener: AbstractAsyncContextManager[Listener], arguments: Namespace) -> list[Round]:
    rounds: list[Round] = []

    async def holds(rate: float) -> bool:
        heard = await run_round(
            listen, rate, arguments.seconds, arguments.patience, arguments.buffer_ms / 1000
        )
        rounds.append(heard)
        print(report.row(heard), flush=True)
        return _is_held(heard, arguments)

    async with listener as listen:
        # The first stream has the voice encoded, and shows any mistake. The second gives a first rate.
        for _ in range(2):
            began = time.monotonic()
            async for _ in listen():
                pass
        print(report.heading())
        if not arguments.rate:
            await _search(holds, float(f"{0.25 / (time.monotonic() - began):.1g}"))
        for rate in arguments.rate or []:
            await holds(rate)
    return rounds


async def _search(holds: Callable[[float], Awaitable[bool]], rate: float) -> None:
    """Doubles the rate until it is not held, and then narrows the gap."""
    held = 0.0
    for _ in range(MOST_DOUBLINGS):
        if not await holds(rate):
            break
        held, rate = rate, 2 * rate
    for _ in range(BISECTIONS):
        middle = (held + rate) / 2
        held, rate = (middle, rate) if await holds(middle) else (held, middle)


def _is_held(heard: Round, arguments: Namespace) -> bool:
    return not heard.ran_dry and not heard.unserved and 1000 * heard.first_audio(95) <= arguments.limit_ms
