"""Counts what each key's callers receive, in the metrics and in the log. Neither gets a text or a secret."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric

from ..errors import ApiError

LOG = logging.getLogger("indextts.gateway.usage")
PREFIX = "indextts_gateway_"
FIRST_AUDIO_BUCKETS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10, 30, 60, 300)
OK, CANCELLED = "ok", "cancelled"  # Any other status is that of HTTP.


class Usage:
    """The gateway's metrics."""

    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()
        self._registry = registry = CollectorRegistry()
        labels = "key", "model"
        self.requests = Counter(
            f"{PREFIX}requests", "Texts that have ended", [*labels, "status"], registry=registry
        )
        self.pending = Gauge(f"{PREFIX}requests_pending", "Texts that run or wait", labels, registry=registry)
        self.characters = Counter(
            f"{PREFIX}characters", "Text whose speech was sent", labels, registry=registry
        )
        self.seconds = Counter(f"{PREFIX}audio_seconds", "Speech that was sent", labels, registry=registry)
        self.first_audio = Histogram(
            f"{PREFIX}first_audio_seconds",
            "From arrival to first audio",
            labels,
            registry=registry,
            buckets=FIRST_AUDIO_BUCKETS,
        )

    def page(self, only_key: str | None) -> bytes:
        """Returns the metrics in Prometheus's text format."""
        return prometheus_client.generate_latest(_Selection(self._registry, only_key))


@dataclass(frozen=True)
class _Selection:
    registry: CollectorRegistry
    only_key: str | None

    def collect(self) -> Iterator[Metric]:
        for metric in self.registry.collect():
            metric.samples = [each for each in metric.samples if self.only_key in (None, each.labels["key"])]
            yield metric


class Meter:
    """Follows one text: a request, an item of a batch, or a sentence on the WebSocket."""

    def __init__(
        self, usage: Usage, request_id: str, key: str, model: str, on_end: Callable[["Meter"], None]
    ) -> None:
        self._usage, self._request_id, self._labels = usage, request_id, (key, model)
        self._on_end: Callable[[Meter], None] | None = on_end
        self._began, self._first_audio = time.monotonic(), 0.0
        self._seconds, self._characters, self._content_id = 0.0, 0, ""
        usage.pending.labels(*self._labels).inc()

    def note_sent(self, seconds: float, characters: int, content_id: str) -> None:
        """Takes what has been sent so far."""
        if not self._first_audio:
            self._first_audio = time.monotonic() - self._began
            self._usage.first_audio.labels(*self._labels).observe(self._first_audio)
        self._seconds, self._characters, self._content_id = seconds, characters, content_id

    def fail(self, error: Exception) -> None:
        self.end(str(ApiError.of(error).status_code))

    def end(self, status: str) -> None:
        """Counts the text. Only the first call does anything."""
        if not (on_end := self._on_end):
            return
        self._on_end = None
        on_end(self)
        usage, labels = self._usage, self._labels
        usage.pending.labels(*labels).dec()
        usage.requests.labels(*labels, status).inc()
        usage.characters.labels(*labels).inc(self._characters)
        usage.seconds.labels(*labels).inc(self._seconds)
        facts = {
            "key": labels[0],
            "model": labels[1],
            "status": status,
            "characters": self._characters,
            "seconds": f"{self._seconds:.3f}",
            "first_audio": f"{self._first_audio:.3f}" if self._first_audio else "",
            "content_id": self._content_id,
        }
        LOG.info(
            "%s usage %s", self._request_id, " ".join(f"{name}={value}" for name, value in facts.items())
        )
