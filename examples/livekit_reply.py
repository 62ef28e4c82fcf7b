"""Speaks a reply as its words arrive, with the plugin that a LiveKit `AgentSession` takes as `tts`.

python examples/livekit_reply.py [GATEWAY_URL]
"""

import asyncio
import sys
from pathlib import Path

from livekit import rtc

from indextts_client.agents.livekit import TTS


async def main(url: str = "http://127.0.0.1:8080") -> None:
    happy = {"emo_vector": [0.5, 0, 0, 0, 0, 0, 0, 0]}
    async with TTS(url=url, voice="default", sample_rate=48000, extra_params=happy).stream() as stream:
        for token in ["Good", " morning.", " Your", " train", " is", " ready."]:
            stream.push_text(token)
        stream.end_input()
        audio = rtc.combine_audio_frames([event.frame async for event in stream])
    Path("reply.wav").write_bytes(audio.to_wav_bytes())
    print(f"Wrote reply.wav: {audio.duration:.1f} s")


asyncio.run(main(*sys.argv[1:]))
