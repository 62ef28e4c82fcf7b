"""Runs in LiveKit's environment: speaks a text as an agent would, and prints an event to a line."""

import asyncio
import json
import re
import sys

from livekit.agents import APIConnectOptions, APIError
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.plugins import openai

from indextts_client.agents.livekit import TTS

ONCE = APIConnectOptions(max_retry=0)


def tell(**event):
    print(json.dumps(event), flush=True)


async def main(plugin, url, key, text, interrupts, options):
    if plugin == "openai":
        stream = openai.TTS(base_url=f"{url}/v1", api_key=key, **options).synthesize(text, conn_options=ONCE)
    else:
        stream = TTS(url=url, api_key=key, **options).stream(conn_options=ONCE)
        for token in re.findall(r"\s*\S+", text):
            stream.push_text(token)
        stream.end_input()
    try:
        async with stream:
            async for event in stream:
                tell(seconds=event.frame.duration, rate=event.frame.sample_rate, request=event.request_id)
                for word in event.frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, []):
                    tell(word=word.strip(), start=word.start_time)
                if interrupts:
                    break
    except APIError as error:
        tell(error=str(error))
    tell(end=True)
    await asyncio.to_thread(sys.stdin.read)  # The process stays, or its exit would cancel the work anyway.


asyncio.run(main(**json.loads(sys.argv[1])))
