"""A call goes only to a server that has what it needs. The servers' transports are doubles."""

import asyncio

import pytest

from indextts_client import Unavailable
from indextts_client.inputs import speech_inputs
from indextts_client.transports.pool import Server, optional_models, tries

KINDS = {
    "plain": {"tts"},
    "aligner": {"tts", "aligner"},
    "emotion": {"tts", "emotion_text"},
}


class TransportDouble:
    def __init__(self, models):
        self._models = models

    async def has_model(self, model):
        if not self._models:
            raise Unavailable("no server answers")
        return model in self._models


@pytest.mark.parametrize(
    ("kinds", "controls", "expected"),
    [
        ("plain aligner emotion", {"word_timestamps": False, "emo_text": " "}, "plain aligner emotion"),
        ("plain aligner emotion", {"word_timestamps": True}, "aligner"),
        ("aligner plain", {"max_takes": 2}, "aligner"),
        ("plain aligner emotion", {"emo_text": "glad"}, "emotion"),
        ("plain gone", {"use_emo_text": True}, "gone"),  # It had the model, and may come back.
        ("away plain", {"word_timestamps": True}, "away plain"),  # The refusal says what to export.
    ],
)
def test_servers_that_lack_a_model_are_passed_over(kinds, controls, expected):
    servers = [Server(kind, None, {}) for kind in kinds.split()]
    for server in servers:
        server.transport = TransportDouble(KINDS.get(server.url))
        server.has_model["emotion_text"] = server.url == "gone"

    async def tried():
        return [
            server.url async for server in tries(servers, 0, optional_models(speech_inputs("Hi.", controls)))
        ]

    assert asyncio.run(tried()) == expected.split()


def test_a_description_inside_the_text_needs_the_emotion_model():
    assert optional_models(speech_inputs('<emotion description="Tired">Hi.', {})) == ["emotion_text"]
    assert optional_models(speech_inputs('<emotion name="sad">Hi.', {})) == []
