"""The benchmark of fair shares, in a small form."""

import asyncio
import re

from bench.served import keys
from testkit.gateways import LONG_TEXT, QUICK
from testkit.servers import wait_for


def test_it_times_a_request_alone_and_beside_a_queue_that_it_then_cancels(gateway, server, monkeypatch):
    def cancelled():
        counts = re.findall(
            r'_requests_total\{.*status="cancelled".*\} (\S+)', gateway.http.get("/metrics").text
        )
        return sum(map(float, counts))

    # A short text could end together with the last timed request.
    monkeypatch.setattr(keys, "QUEUED", LONG_TEXT)
    monkeypatch.setattr(keys, "SETTLE_SECONDS", 0.1)
    before = cancelled()  # Other tests share this gateway.
    alone, beside, longest = asyncio.run(keys.compare(gateway.url, queued=2, runs=2, extra_params=QUICK))
    assert alone > 0 and 0 < beside <= longest
    wait_for(lambda: cancelled() > before)
    wait_for(server("tiny-2.5").is_idle)
