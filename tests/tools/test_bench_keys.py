"""The benchmark of fair shares, in a small form."""

import asyncio

from bench.served import keys
from testkit.gateways import QUICK


def test_it_times_a_request_alone_and_beside_a_queue_that_it_then_cancels(gateway, monkeypatch):
    monkeypatch.setattr(keys, "SETTLE_SECONDS", 0.1)
    alone, beside, longest = asyncio.run(keys.compare(gateway.url, queued=2, runs=2, extra_params=QUICK))
    assert alone > 0 and 0 < beside <= longest
    assert 'status="cancelled"' in gateway.http.get("/metrics").text
