"""Declares the Prometheus metrics, which docs/operate/monitoring.md lists. Each has the label `model`."""

from dataclasses import dataclass
from typing import Literal

# These are the upper bounds of the histograms' buckets.
SECONDS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160)
FACTORS = (0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 2, 4, 8, 16, 32)
SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


@dataclass(frozen=True)
class Metric:
    """Describes one metric family. A model reports a value for it with `Host.record`."""

    kind: Literal["COUNTER", "GAUGE", "HISTOGRAM"]
    name: str
    description: str
    buckets: tuple[float, ...] = ()


PENDING = Metric("GAUGE", "indextts_requests_pending", "Requests that are running or waiting")
REQUESTS = Metric("COUNTER", "indextts_requests_total", "Requests that have ended, by status")
# Clients call `text_frontend` and `voices` beside their speech, which those calls must not be mistaken for.
CALLS_PENDING = Metric("GAUGE", "indextts_calls_pending", "Calls on texts and voices, running or waiting")
CALLS = Metric("COUNTER", "indextts_calls_total", "Calls on texts and voices that have ended, by status")
AUDIO = Metric("COUNTER", "indextts_audio_seconds_total", "Audio made for requests that succeeded")
FIRST_AUDIO = Metric("HISTOGRAM", "indextts_first_audio_seconds", "From arrival to the first audio", SECONDS)
REAL_TIME = Metric("HISTOGRAM", "indextts_real_time_factor", "A request's time over its audio's", FACTORS)
STREAMS_ACTIVE = Metric("GAUGE", "indextts_streams_active", "Listeners who have a turn")
STREAMS_WAITING = Metric("GAUGE", "indextts_streams_waiting", "Listeners who wait for a turn")
STREAM_CAPACITY = Metric("GAUGE", "indextts_stream_capacity", "Listeners who may have a turn at once")
STREAM_LOAD = Metric("GAUGE", "indextts_stream_load", "Active and waiting listeners, over the capacity")
STREAM_WAIT = Metric("HISTOGRAM", "indextts_stream_wait_seconds", "A listener's wait for a turn", SECONDS)
UNDERRUNS = Metric("COUNTER", "indextts_underruns_total", "Chunks that came after their listener ran dry")
UNDERRUN_SECONDS = Metric("COUNTER", "indextts_underrun_seconds_total", "Time for which listeners ran dry")
STAGE = Metric("HISTOGRAM", "indextts_stage_seconds", "A request's wait for each stage", SECONDS)
BATCH = Metric("HISTOGRAM", "indextts_batch_size", "Rows in a stage's batch", SIZES)
QUEUE = Metric("GAUGE", "indextts_queue_depth", "Jobs in a stage, running or waiting")
SLOTS = Metric("GAUGE", "indextts_kv_slots", "Sequences that the decoder can take at once")
SLOTS_USED = Metric("GAUGE", "indextts_kv_slots_used", "Sequences that the decoder has taken")
SLOTS_WAITING = Metric("GAUGE", "indextts_kv_slots_waiting", "Those of them that wait for cache memory")
STEPS = Metric("COUNTER", "indextts_decoder_steps_total", "Decoder steps, each for a whole batch")
SEQUENCE_STEPS = Metric("COUNTER", "indextts_decoder_sequence_steps_total", "Decoder steps, for each row")
VOICE_LOOKUPS = Metric("COUNTER", "indextts_voice_cache_lookups_total", "Clips asked for, by result")
VOICE_BYTES = Metric("GAUGE", "indextts_voice_cache_bytes", "Size of the cached clips' conditioning")
ENGINE = Metric("COUNTER", "indextts_engine_seconds_total", "Time inside the engines")

# A report is a message to Triton, which no request should wait for. So a thread reports `ENGINE` and these
# gauges, which change several times for each request, only this often.
LATE_GAUGES = {
    QUEUE,
    SLOTS_USED,
    SLOTS_WAITING,
    STREAMS_ACTIVE,
    STREAMS_WAITING,
    STREAM_CAPACITY,
    STREAM_LOAD,
}
LATE_REPORT_SECONDS = 0.25
