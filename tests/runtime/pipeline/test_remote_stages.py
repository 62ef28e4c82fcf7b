"""A voice and a stream's codes go to `s2mel` once, and again only if that model has forgotten them."""

import queue
from types import SimpleNamespace

import numpy as np
import pytest

from indextts_runtime.acoustic.kept_inputs import FORGET_SECONDS
from indextts_runtime.errors import InvalidInput
from indextts_runtime.hosting.recent import Recent
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.models import s2mel
from indextts_runtime.pipeline import remote_stages
from indextts_runtime.pipeline.context import RequestContext
from indextts_runtime.pipeline.remote_stages import RemoteSegment
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from indextts_runtime.tracing import RequestTrace


class InProcess:
    """Calls the real model's class with no server, and notes whether each call had the voice."""

    def __init__(self, repository):
        self.model = s2mel.S2MelModel(SimpleNamespace(repository=repository, record=lambda *_: None))
        self.had_voice, self.code_counts = [], []

    def call(self, model, job, inputs):
        self.had_voice.append("prompt_condition" in inputs)
        self.code_counts.append(len(inputs["codes"]))
        outcomes = queue.Queue()
        self.model.accept(inputs, SimpleNamespace(job=job, finish=outcomes.put, fail=outcomes.put))
        return outcomes.get(timeout=60)


@pytest.fixture(autouse=True)
def nothing_sent_yet(monkeypatch):
    monkeypatch.setattr(remote_stages, "_sent_voices", Recent(256, FORGET_SECONDS))


@pytest.fixture
def host(exported):
    host = InProcess(Repository.open(exported("tiny-2.0"), Settings(threads=1, max_requests=1)))
    yield host
    host.model.close()


def start_request(host, seed):
    """Returns a function that asks for the same mel each time, in a voice of the request's own."""
    random = np.random.default_rng(seed)
    shapes = {"prompt_mel": (90, 80), "prompt_condition": (90, 42), "style": (22,)}
    voice = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    voice["digest"] = np.array(str(seed))
    outputs = {"codes": np.arange(9, dtype=np.int32), "latents": random.standard_normal((9, 72), np.float32)}
    talker = SimpleNamespace(collect=lambda wanted: outputs | {"finish_reason": np.array([b"stop"], object)})
    segment = RemoteSegment(
        RequestContext(host, None, None, 0, RequestTrace()), talker, voice, FlowParams(diffusion_steps=1), 0
    )
    segment.decode()
    return lambda frames=5, codes=3, first=0: segment.mel(codes, frames, first, np.zeros((0, 80), np.float32))


def test_later_requests_leave_the_voice_out_and_each_gets_its_own(host):
    one, other = start_request(host, 1), start_request(host, 2)
    mels = [one(), other(), start_request(host, 1)(), other()]
    assert host.had_voice == [True, True, False, False]
    np.testing.assert_array_equal(mels[:2], mels[2:])
    assert not np.allclose(mels[0], mels[1])


def test_a_forgotten_voice_is_sent_again(host):
    first, *others = (start_request(host, seed) for seed in range(3))
    expected = first()
    for request in others:
        request()
    np.testing.assert_array_equal(first(), expected)
    assert host.had_voice[-2:] == [False, True]


def test_another_refusal_still_reaches_the_request(host):
    request = start_request(host, 0)
    request()
    with pytest.raises(InvalidInput, match="frames must be"):
        request(frames=10_000)


def test_every_request_that_may_run_keeps_its_voice(repository):
    host = InProcess(repository("tiny-2.0"))
    requests = [start_request(host, seed) for seed in range(100)]
    for request in requests * 2:
        request()
    assert host.had_voice == [True] * 100 + [False] * 100
    host.model.close()


def test_a_chunk_sends_only_its_new_codes_unless_the_earlier_ones_are_forgotten(host):
    request, mels = start_request(host, 0), []
    for others in (0, 2):
        request()
        for _ in range(others):
            start_request(host, 0)()
        mels.append(request(frames=12, codes=7, first=4))
    assert host.code_counts == [3, 4, 3, 3, 3, 4, 7]
    np.testing.assert_array_equal(*mels)
