"""The limits of a small checkpoint reach the client and the gateway."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from indextts_client import Client, InvalidRequest
from indextts_client.defaults import Defaults
from indextts_gateway.accounts.caller import Service
from indextts_gateway.accounts.keys import Keys
from indextts_gateway.routing import Models
from indextts_gateway.schemas import Options
from indextts_gateway.translation import translate
from testkit.gateways import Gateway


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_published_limits_are_those_that_the_server_enforces(server, protocol):
    with Client(f"{protocol}://{getattr(server('pocket'), protocol)}") as client:
        limits = client.limits()
        assert limits["max_mel_tokens"] == 700
        bounds = {
            "max_mel_tokens": limits["max_mel_tokens"],
            "max_text_tokens_per_segment": limits["max_text_tokens_per_segment"],
            "num_beams": limits["max_beams"],
            "duration_factor": limits["max_duration_factor"],
        }
        for name, high in bounds.items():
            with pytest.raises(InvalidRequest, match=f"^{name} must be between .* and {high},"):
                client.speak("Hi.", **{name: high + 1})


def test_the_gateway_lowers_max_new_tokens_to_the_pocket_models_limit(server):
    with Gateway(f"--url={server('pocket').grpc}") as gateway:
        answer = gateway.speak("Hello.", max_new_tokens=4096, seed=1, extra_params={"diffusion_steps": 1})
    assert answer.status_code == 200, answer.text


def test_the_gateway_keeps_to_the_servers_limits_and_makes_up_the_speed():
    client = SimpleNamespace(
        limits=AsyncMock(return_value={"max_mel_tokens": 700, "max_duration_factor": 1.5})
    )
    service = Service(Models(client), Keys([]), Defaults(), None)
    caller = SimpleNamespace(service=service, client=lambda model: client)
    settings = asyncio.run(translate(caller, Options(max_new_tokens=4096, speed=0.25)))
    controls = settings.controls
    assert (controls["max_mel_tokens"], controls["duration_factor"], settings.tempo) == (700, 1.5, 0.375)
