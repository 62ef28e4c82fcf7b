"""Long requests wait for room, and short ones and the oldest never do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from indextts_runtime.errors import Cancelled, Unavailable
from indextts_runtime.gate import AdmissionGate, ClosedReason
from indextts_runtime.pipeline import audio_budget
from indextts_runtime.pipeline.audio_budget import AudioBudget
from indextts_runtime.pipeline.context import RequestContext


class Waiter(RequestContext):
    """A request's context, which notes when it is made to wait."""

    def __init__(self):
        self.waits, self.is_cancelled = threading.Event(), False
        reply = SimpleNamespace(is_cancelled=lambda: self.is_cancelled, fail=lambda error: None)
        super().__init__(None, reply, None, 0, None)

    def wait(self, changed, is_ready):
        super().wait(changed, lambda: is_ready() or self.waits.set())


def test_long_requests_take_turns(tmp_path):
    budget = AudioBudget(100, 10, AdmissionGate(str(tmp_path)))
    oldest, short, patient, leaving = (Waiter() for _ in range(4))
    budget.reserve(oldest, 1000)
    budget.reserve(short, 10)
    with ThreadPoolExecutor() as pool:
        turns = [pool.submit(budget.reserve, each, 11) for each in (patient, leaving)]
        assert patient.waits.wait(10) and leaving.waits.wait(10)
        leaving.is_cancelled = True
        leaving.stop_if_abandoned()
        assert isinstance(turns[1].exception(10), Cancelled) and not turns[0].done()
        budget.release(oldest)
        turns[0].result(10)
    assert not oldest.waits.is_set() and not short.waits.is_set()


def test_a_long_request_is_refused_while_nobody_reads_the_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(audio_budget, "BACKLOG_SECONDS", 0)
    (gate := AdmissionGate(str(tmp_path))).close(ClosedReason.BACKLOG)
    AudioBudget(100, 10, gate).reserve(Waiter(), 10)
    with pytest.raises(Unavailable, match="buffer for answers is full"):
        AudioBudget(100, 10, gate).reserve(Waiter(), 11)
