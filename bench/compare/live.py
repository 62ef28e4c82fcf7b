"""Finds how many live streams a server holds with no listener running dry."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from tritonclient import grpc

from indextts_runtime.audio.features import SAMPLE_RATE

from ..calls import stream
from ..standard import Workload
from .contenders import TritonServer, request_of
from .report import Report

UTTERANCES = 3  # Each listener hears so many, one after another.
STAGGER_SECONDS = 5  # The listeners start evenly over the length of an utterance.
JITTER_SECONDS = 0.05  # A player starts this long after its first audio.
MOST_LISTENERS = 128
# A listener who waits for a turn never runs dry, so a server that gave turns would seem to hold any number.
ADMIT_ALL = f"--max-streams={MOST_LISTENERS}"


@dataclass(frozen=True)
class Trial:
    """Holds each stream's time to first audio, and whether any listener ran dry."""

    first_audio: list[float]
    ran_dry: bool


def longest_gap(arrivals: list[tuple[float, float]]) -> float:
    """Returns the longest silence of a listener who gets so many seconds of audio at each of these times."""
    gap, playback_ends = 0.0, arrivals[0][0] + JITTER_SECONDS
    for moment, seconds in arrivals:
        gap = max(gap, moment - playback_ends)
        playback_ends = max(playback_ends, moment) + seconds
    return gap


def listen(server: TritonServer, workload: Workload, listeners: int) -> Trial:
    first_audio: list[float] = []
    gaps: list[float] = []

    def one_listener(number: int) -> None:
        time.sleep(STAGGER_SECONDS * number / listeners)
        with grpc.InferenceServerClient(server.address) as client:
            for _ in range(UTTERANCES):
                began, arrivals = time.perf_counter(), []
                with closing(stream(client, "tts_stream", request_of(workload))) as chunks:
                    for chunk in chunks:
                        arrivals.append((time.perf_counter(), len(chunk["audio"]) / SAMPLE_RATE))
                        gaps.append(longest_gap(arrivals))
                        if any(gaps):
                            break
                first_audio.append(arrivals[0][0] - began)
                if any(gaps):
                    return
                time.sleep(
                    max(0, arrivals[0][0] + sum(seconds for _, seconds in arrivals) - time.perf_counter())
                )

    with ThreadPoolExecutor(listeners) as pool:
        list(pool.map(one_listener, range(listeners)))
    return Trial(first_audio, any(gaps))


def time_live_streams(report: Report, server: TritonServer, standard: Workload) -> None:
    """Finds the most listeners of whom none runs dry, by doubling their number and then bisecting."""
    server.time(replace(standard, codes=2))  # This has the voice encoded.
    held, too_many, trials = 0, MOST_LISTENERS + 1, {}
    while too_many - held > 1:
        count = (
            (held + too_many) // 2 if too_many <= MOST_LISTENERS else min(max(1, 2 * held), MOST_LISTENERS)
        )
        trials[count] = listen(server, standard, count)
        held, too_many = (held, count) if trials[count].ran_dry else (count, too_many)
    report.add("live streams with no listener dry", server.name, held)
    for name, share in {"median": 50, "95th percentile": 95}.items():
        seconds = float(np.percentile(trials[max(held, 1)].first_audio, share))
        report.add(f"first audio at that load, {name}, s", server.name, seconds)
