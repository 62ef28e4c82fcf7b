"""Sends a request's spans to an OpenTelemetry collector, if the standard variables name one.

Triton's own span ends when a model accepts a request, so the models make theirs. No span holds text or audio.
The SDK is imported only when tracing is on.
"""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from .errors import RequestError

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span

HEADERS = ("traceparent", "tracestate")
PROTOCOL = "http/protobuf"


def _setting(name: str) -> str:
    for_all_signals = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or for_all_signals


def has_collector() -> bool:
    return bool(_setting("ENDPOINT"))


def tracer_provider(service: str, triton_url: str = "") -> "TracerProvider | None":
    """Returns None if tracing is off. `triton_url` is Triton's collector, for when no variable names one."""
    if not (has_collector() or triton_url) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    if has_collector() and _setting("PROTOCOL") not in ("", PROTOCOL):
        logging.warning(
            f"{service} sends no traces, because it speaks OTLP only as {PROTOCOL}. Set "
            f"OTEL_EXPORTER_OTLP_PROTOCOL={PROTOCOL}, and name the collector's HTTP port, usually 4318"
        )
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider, sampling
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or service})
    if has_collector():
        provider, exporter = TracerProvider(resource=resource), OTLPSpanExporter()
    else:
        # Triton's own settings then decide which requests are traced.
        provider = TracerProvider(sampling.ParentBased(sampling.ALWAYS_OFF), resource)
        exporter = OTLPSpanExporter(triton_url if "://" in triton_url else f"http://{triton_url}")
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


class RequestTrace:
    """Follows one request. This class records nothing, and stands for tracing that is off."""

    def call(self, model: str) -> AbstractContextManager[None]:
        return nullcontext()

    def first_audio(self) -> None:
        pass

    def end(self, status: str, audio_seconds: float = 0.0) -> None:
        pass


class RecordedTrace(RequestTrace):
    """Has a span for the request, under the caller's if `headers` name one, and one for each inner call."""

    def __init__(self, provider: "TracerProvider", model: str, headers: Mapping[str, str]) -> None:
        from opentelemetry import trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        self._tracer = provider.get_tracer(__package__)
        caller = TraceContextTextMapPropagator().extract(headers)
        self._span = self._tracer.start_span(model, caller, trace.SpanKind.SERVER)
        self._context = trace.set_span_in_context(self._span)

    @contextmanager
    def call(self, model: str) -> Iterator[None]:
        span, status = self._tracer.start_span(model, self._context), "OK"
        try:
            yield
        except Exception as error:
            status = error.status if isinstance(error, RequestError) else RequestError.status
            raise
        finally:
            _end(span, status)

    def first_audio(self) -> None:
        self._span.add_event("first_audio")

    def end(self, status: str, audio_seconds: float = 0.0) -> None:
        self._span.set_attribute("indextts.audio_seconds", audio_seconds)
        _end(self._span, status)


def _end(span: "Span", status: str) -> None:
    """Ends a span. An error is known by its status alone, as its message may quote the caller's text."""
    from opentelemetry.trace import StatusCode

    if status != "OK":
        span.set_status(StatusCode.ERROR, status)
    span.end()
