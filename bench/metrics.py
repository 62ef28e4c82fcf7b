"""Reads a running server's Prometheus metrics."""

import http.client
import re
import time
from collections import defaultdict
from contextlib import closing

from indextts_runtime.metrics import LATE_REPORT_SECONDS

SERIES = re.compile(r"^(\w+)\{(.*)\} (\S+)$", re.MULTILINE)

Totals = defaultdict[tuple[str, str, str], float]  # A key is a metric's name, its model and its stage.


def read_totals(address: str) -> Totals:
    """Returns the server's metrics, or none if nothing answers at that address."""
    try:
        # Unlike urllib, it uses no proxy.
        with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
    except (OSError, http.client.HTTPException):
        page = ""
    totals: Totals = defaultdict(float)
    for name, text, value in SERIES.findall(page):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        totals[name, labels.get("model", ""), labels.get("stage", "")] += float(value)
    return totals


def settled_totals(address: str) -> Totals:
    """Returns the metrics once every model has reported its engine's time, which it does at intervals."""
    time.sleep(1.5 * LATE_REPORT_SECONDS)
    return read_totals(address)
