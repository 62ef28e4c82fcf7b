"""With OpenTelemetry on, one trace runs from the caller through the gateway and every stage."""

import os
import time
import uuid

import pytest
from opentelemetry.sdk.trace import TracerProvider

from indextts_client import Client, InvalidRequest
from indextts_runtime import tracing
from testkit.conformance.kit import clip
from testkit.gateways import QUICK, data_url
from testkit.servers import Server
from tests.support.collector import Collector

CALLER = "00f067aa0ba902b7"
STAGES = {"text_frontend", "talker", "s2mel", "bigvgan"}


@pytest.fixture(scope="module")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="module")
def traced(exported, collector):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "no_proxy": "*",
    }
    with Server(exported("tiny-2.5"), "--gateway", "--gateway-port=0", env=os.environ | variables) as running:
        yield running


def traceparent(sampled=True):
    trace_id = uuid.uuid4().hex
    return trace_id, {"traceparent": f"00-{trace_id}-{CALLER}-0{sampled:d}"}


def only(spans, name):
    (span,) = [span for span in spans if span.name == name]
    return span


def seconds(span):
    return (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9


def test_a_gateway_request_continues_the_callers_trace_through_every_stage(traced, collector):
    (trace_id, headers), route = traceparent(), "POST /v1/audio/speech"
    body = {"input": "Private words.", "ref_audio": data_url(clip("voice_b")), "extra_params": QUICK}
    began = time.monotonic()
    status, _ = traced.fetch(
        "POST", "/v1/audio/speech", body, traced.gateway.removeprefix("http://"), headers
    )
    waited = time.monotonic() - began

    spans = collector.trace(trace_id, route, "tts")
    gateway, request = only(spans, route), only(spans, "tts")
    calls = [span for span in spans if span.parent_span_id == request.span_id]
    assert (
        status == 200 and gateway.parent_span_id.hex() == CALLER and request.parent_span_id == gateway.span_id
    )
    assert {span.name for span in calls} == STAGES | {"voice_encoder"} and len(calls) == len(spans) - 2
    assert sum(map(seconds, calls)) < seconds(request) < waited
    assert max(span.end_time_unix_nano for span in calls) < request.end_time_unix_nano
    assert not any(b"Private" in span.SerializeToString() for span in spans)


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_client_passes_on_the_span_that_it_is_called_in(traced, collector, protocol):
    url = traced.grpc if protocol == "grpc" else f"http://{traced.http}"
    with Client(url) as client, TracerProvider().get_tracer("test").start_as_current_span("caller") as caller:
        list(client.stream("Hello.", **QUICK))
        with pytest.raises(InvalidRequest):
            client.speak("Hello.", voice="private-name")

    spans = collector.trace(f"{caller.context.trace_id:032x}", "tts_stream", "tts")
    stream, refused = only(spans, "tts_stream"), only(spans, "tts")
    assert int.from_bytes(stream.parent_span_id) == caller.context.span_id
    assert {span.name for span in spans if span.parent_span_id == stream.span_id} == STAGES
    assert [event.name for event in stream.events] == ["first_audio"]
    assert refused.status.message == "INVALID_ARGUMENT" and b"private" not in refused.SerializeToString()


def test_the_ensemble_is_traced_too_unless_the_caller_does_not_sample(traced, collector):
    (unsampled, without), (sampled, with_) = traceparent(sampled=False), traceparent()
    with traced.client() as client:
        for headers in (without, with_):
            client.infer("tts_ensemble", traced.tensors("tts", {"text": "Hello.", **QUICK}), headers=headers)

    assert only(collector.trace(sampled, "tts"), "tts").parent_span_id.hex() == CALLER
    assert collector.trace(unsampled) == []


def test_a_collector_that_wants_grpc_gets_a_warning_and_no_spans(monkeypatch):
    warnings = []
    monkeypatch.setattr(tracing.logging, "warning", warnings.append)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")  # Compose passes an unset variable as an empty one.
    assert tracing.tracer_provider("test") is None and not warnings
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4317")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert tracing.tracer_provider("test") is None and "http/protobuf" in warnings[0]
