"""Listeners wait for a turn or are refused, cuts repeat a stream, and `loadtest` counts what is heard."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from indextts_cli.loadtest.rounds import Playback, Round
from indextts_client import AtCapacity, Client, Speech
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, Gateway, events
from testkit.servers import Server, wait_for

THREE_SECONDS = ENDLESS | {"max_mel_tokens": 75, "max_text_tokens_per_segment": 120}


@pytest.mark.slow
def test_at_capacity_a_listener_waits_is_refused_at_once_or_goes_to_another_server(exported, server):
    with (
        Server(exported("tiny-2.5"), "--max-streams=1") as full,
        Client(full.grpc, retries=100) as client,
        Client([full.grpc, server("tiny-2.5").grpc]) as either,
        Gateway(f"--url={full.grpc}") as gateway,
        ThreadPoolExecutor() as pool,
    ):
        with client.stream(LONG_TEXT * 10, **ENDLESS) as playing:
            next(playing)
            waiting = pool.submit(lambda: list(client.stream("Hi.", **QUICK)))
            wait_for(lambda: full.metric("indextts_streams_waiting") == 1)
            assert [full.metric(f"indextts_{name}") for name in ("stream_capacity", "stream_load")] == [1, 2]

            with pytest.raises(AtCapacity):
                list(client.stream("Hi.", wait_for_turn=False, **QUICK))
            refused = gateway.speak(stream_format="audio", extra_params=QUICK | {"wait_for_turn": False})
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert refused.json()["error"]["code"] == "at_capacity"
            assert all(list(either.stream("Hi.", **QUICK)) for _ in range(2))
            assert len(client.speak("Hi.", **QUICK).samples), "a whole request needs no turn"
            with client.stream("Hi.", timeout_seconds=0.3, **QUICK) as leaving, pytest.raises(TimeoutError):
                next(leaving)
            assert not waiting.done()
        assert waiting.result(60)
        wait_for(lambda: full.is_idle() and not full.metric("indextts_stream_load"))
        assert full.metric("indextts_stream_wait_seconds_sum") > 0.3


def test_the_seed_and_the_cuts_in_a_streams_details_repeat_it(client, gateway):
    first = Speech.join(client.stream("Hi. <break/> Bye.", **THREE_SECONDS))
    assert first.details["cuts"].count(";") == 1
    again = list(
        client.stream("Hi. <break/> Bye.", seed=first.seed, cuts=first.details["cuts"], **THREE_SECONDS)
    )
    np.testing.assert_array_equal(Speech.join(again).samples, first.samples)
    assert Speech.join(client.stream("Hi.", seed=1, **THREE_SECONDS)).details["cuts"] == "35,70"

    def streamed(**controls):
        *deltas, done = events(gateway.speak(stream_format="sse", extra_params=THREE_SECONDS | controls))
        return [delta["audio"] for delta in deltas], done["details"]

    audio, details = streamed()
    assert streamed(seed=details["seed"], cuts=details["cuts"])[0] == audio


def test_a_player_stalls_only_when_it_has_run_out():
    steady, stalled, refused = (Playback(arrived=10, buffer=0.05) for _ in range(3))
    for player, second_comes in [(steady, 11.4), (stalled, 12.45)]:
        player.add(0.4, now=11)
        player.add(2, now=second_comes)
    heard = Round(1, [steady, stalled, refused])
    assert (heard.ran_dry, heard.unserved, heard.most_at_once, heard.first_audio(95)) == (1, 1, 2, 1)
    assert heard.longest_stall == pytest.approx(1)


@pytest.mark.parametrize("way", ["url", "gateway"])
def test_loadtest_reports_a_table_figures_and_a_plot(command, server, gateway, way):
    address = {"url": server("tiny-2.5").grpc, "gateway": gateway.url}[way]
    # A buffer and a limit of a minute leave nothing to the machine's speed.
    options = [
        "--max-mel-tokens=4",
        "--diffusion-steps=1",
        "--buffer-ms=60000",
        "--seconds=0.5",
        "--json=out.json",
    ]
    result = command(
        "loadtest", "Hi.", f"--{way}={address}", "--rate", "2", "6", "--limit-ms=60000", *options
    )
    figures = json.loads(Path("out.json").read_text())
    assert [(each["listeners"], each["ran_dry"], each["not_served"]) for each in figures["rounds"]] == [
        (1, 0, 0),
        (3, 0, 0),
    ]
    assert figures["held"] == 3 and "It held 3 listeners at once, at 6 arrivals a second" in result.stdout
    assert len(ElementTree.parse("loadtest.svg").findall(".//{*}circle")) == 10

    assert (
        "It held none"
        in command("loadtest", "Hi.", f"--{way}={address}", "--limit-ms=0.001", *options).stdout
    )
    assert "lang" in command("loadtest", f"--{way}={address}", "--lang=klingon").stderr


def test_loadtest_says_when_nothing_answers(command, no_server):
    assert "no server answers" in command("loadtest").stderr
    assert "no gateway answers" in command("loadtest", f"--gateway=http://{no_server}").stderr
