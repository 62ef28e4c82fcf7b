"""Who gets a turn, by the speed that the server has measured. The clock is the test's own."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from indextts_runtime import metrics
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.errors import AtCapacity
from indextts_runtime.pipeline.admission import Admission
from indextts_runtime.pipeline.assembly import Passage
from indextts_runtime.pipeline.context import RequestContext
from indextts_runtime.pipeline.listener import Listener


class Machine:
    """Makes chunks at a fixed speed. A listener who must wait is left in the line, and the test goes on."""

    def __init__(self, monkeypatch, speed, max_streams=0):
        self.now, self.speed, self.metrics = 1000.0, speed, {}
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(RequestContext, "wait", lambda *_: None)
        self.admission = Admission(SimpleNamespace(record=self.metrics.__setitem__), max_streams)

    def arrive(self, name, in_reply=False, may_wait=True, key=""):
        context = RequestContext(None, None, Listener(name, in_reply, may_wait, 0), 0, None, key=key)
        self.admission.wait_for_turn(context)
        return context

    def make(self, context, *seconds):
        def chunks():
            for number, length in enumerate(seconds, 1):
                self.now += length / self.speed
                context.stage_seconds["s2mel"] += length / self.speed
                passage = Passage(0, np.zeros(int(length * SAMPLE_RATE), np.int8), 0)
                yield SimpleNamespace(passage=passage, is_last=number == len(seconds), ended_segments=[{}])

        list(self.admission.paced(context, chunks()))
        self.admission.review()


def turns(contexts):
    return "".join(str(int(context.listener.has_turn)) for context in contexts)


def test_listeners_start_one_after_another_up_to_the_measured_capacity(monkeypatch):
    machine = Machine(monkeypatch, speed=4)
    line = [machine.arrive(name) for name in "abcde"]
    machine.make(line[0], 0.4)
    assert turns(line) == "10000", "the first is not safe yet"
    for number, expected in enumerate(["11000", "11100", "11100"]):
        machine.make(line[number], 0.8, 1.6)
        assert turns(line) == expected
    assert [machine.metrics[each] for each in (metrics.STREAM_CAPACITY, metrics.STREAMS_WAITING)] == [3, 2]
    with pytest.raises(AtCapacity):
        machine.arrive("impatient", may_wait=False)
    machine.admission.leave(line[3].listener, keeps_turn=False)
    machine.admission.leave(line[0].listener, keeps_turn=True)
    assert turns(line) == "01101" and metrics.UNDERRUNS not in machine.metrics


def test_on_a_fast_device_several_start_at_once(monkeypatch):
    machine = Machine(monkeypatch, speed=20)
    machine.make(first := machine.arrive("first"), 0.4, 4)
    machine.admission.leave(first.listener, keeps_turn=True)
    assert 6 <= turns([machine.arrive(str(number)) for number in range(20)]).count("1") <= 8


def test_a_reply_keeps_its_turn_between_sentences_while_its_listener_plays(monkeypatch):
    machine = Machine(monkeypatch, speed=4, max_streams=1)
    machine.make(sentence := machine.arrive("reply", in_reply=True), 0.4, 1)
    machine.admission.leave(sentence.listener, keeps_turn=True)
    other, sentence = machine.arrive("other"), machine.arrive("reply", in_reply=True, may_wait=False)
    assert turns([other, sentence]) == "01"
    machine.admission.leave(sentence.listener, keeps_turn=False)
    machine.now += 2
    machine.admission.review()
    assert other.listener.has_turn


def test_a_machine_slower_than_real_time_counts_its_underruns_and_serves_in_turn(monkeypatch):
    machine = Machine(monkeypatch, speed=0.1)
    line = [machine.arrive(name) for name in "ab"]
    machine.make(line[0], 0.4, 0.8, 1.6)
    assert turns(line) == "01" and machine.metrics[metrics.UNDERRUN_SECONDS] == pytest.approx(15.2)
    machine.admission.leave(line[1].listener, keeps_turn=False)
    assert turns(line) == "10"


def test_keys_take_turns_however_many_listeners_each_has_waiting(monkeypatch):
    machine = Machine(monkeypatch, speed=4, max_streams=1)
    line = [machine.arrive(name, key=name[0]) for name in ("a1", "a2", "a3", "a4", "b1", "b2")]
    order = []
    while playing := [each.listener for each in line if each.listener.has_turn]:
        order.append(playing[0].name)
        machine.admission.leave(playing[0], keeps_turn=False)
    assert order == ["a1", "a2", "b1", "a3", "b2", "a4"]
