"""What the inner models keep is bounded, and leaves by itself, as they are not told of a deleted voice."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from indextts_runtime.acoustic import prompt_cache
from indextts_runtime.hosting import recent
from indextts_runtime.hosting.recent import Recent
from indextts_runtime.models import conditioning_encoders
from indextts_runtime.settings import Settings
from testkit.servers import wait_for


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(recent, "SWEEP_DELAY_SECONDS", 0)
    for module in (prompt_cache, conditioning_encoders):
        monkeypatch.setattr(module, "UNUSED_VOICE_SECONDS", 0.01)


def test_the_least_recently_used_values_make_room():
    values = Recent(6, 60, len)
    for key, value in [("a", "xxx"), ("a", "aa"), ("b", "bb"), ("c", "cc")]:
        values.put(key, value)
    assert values.get("a") == "aa"
    values.put("d", "d")
    assert [values.take(key) for key in "abcdd"] == ["aa", None, "cc", "d", None]
    values.put("e", "too large")
    assert values.get("e") is None


def test_a_use_puts_off_the_expiry(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(recent, "time", clock)
    values = Recent(9, 60)
    for key in ("used", "unused"):
        values.put(key, True)
    clock.monotonic = lambda: 50
    values.get("used")
    clock.monotonic = lambda: 70
    values._sweep()
    assert values.take("used") and not values.take("unused")


def test_the_timer_keeps_no_value_once_the_owner_has_gone():
    values, value = Recent(9, 60), np.zeros(1)
    values.put("key", value)
    kept = weakref.ref(value)
    del values, value
    assert kept() is None


def test_the_flow_forgets_an_unused_voice_with_no_further_call(short_memory):
    engine_double = SimpleNamespace(run=lambda *_, **__: {"keys_and_values": np.ones((1, 2, 3, 4))})
    repository_double = SimpleNamespace(
        device=np, load=lambda _: engine_double, memory_plan=SimpleNamespace(prompt_cache_bytes=1000)
    )
    cache = prompt_cache.PromptCache(repository_double, modulation=float)
    for voice in ("first", "second"):
        kept = weakref.ref(cache.get(voice, np.ones((3, 4)), 0.5))
        wait_for(lambda kept=kept: kept() is None)


def test_the_encoders_forget_an_unused_voice_with_no_further_call(short_memory, monkeypatch):
    encoders_double = SimpleNamespace(encode=lambda *_: {"emotion": np.ones(4)})
    monkeypatch.setattr(conditioning_encoders, "ConditioningEncoders", lambda _: encoders_double)
    names = ["semantic_encoder", "style_encoder", "flow_context"]
    graphs = dict.fromkeys(names, SimpleNamespace(shape_of=lambda _: [2]))
    repository_double = SimpleNamespace(settings=Settings(), manifest=SimpleNamespace(graphs=graphs))
    model = conditioning_encoders.ConditioningEncodersModel(SimpleNamespace(repository=repository_double))
    clip = dict.fromkeys(["w2v_input", "w2v_mask", "fbank", "prompt_mel"], np.ones(2, np.float32))
    kept = weakref.ref(model(clip)["emotion"])
    wait_for(lambda: kept() is None)
