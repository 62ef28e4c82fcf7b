"""A program written against the first release's client: `released_program.py GRPC HTTP CLIP`.

It prints what it got as JSON. It stands for users' programs, so it must never be adapted to a later client.
"""

import asyncio
import json
import sys

import indextts_client
from indextts_client import AsyncClient, Client, IndexTTSError, Speech

TEXT = "Good morning, my friend. Please open the window."
QUICK = {"seed": 1, "diffusion_steps": 2}


def summary(speech):
    return {
        "codes": speech.codes.tolist(),
        "seconds": speech.seconds,
        "seed": speech.seed,
        "spoken": [segment.spoken for segment in speech.segments],
        "warnings": speech.warnings,
    }


def refusal(client, **controls):
    try:
        client.speak(TEXT, **controls)
    except IndexTTSError as error:
        return type(error).__name__
    return None


def use_client(url, clip):
    with Client(url, timeout=120) as client:
        voice = client.register_voice("Guest", clip, description="For now", notes={"consent": "yes"})
        results = {
            "voice": [voice.name, voice.description, voice.notes, voice.sha256, voice.seconds],
            "voices": [each.name for each in client.voices()],
            "speak": summary(client.speak(TEXT, voice="guest", **QUICK)),
            "stream": summary(Speech.join(client.stream(TEXT, ref_audio=clip, **QUICK))),
            "emotion_text": client.info().emotion_text,
            "has_tts": client.has_model("tts"),
        }
        client.delete_voice("Guest")
        results["refusals"] = [refusal(client, voice="guest"), refusal(client, top_p=7)]
    return results


async def use_async_client(url):
    async with AsyncClient(url, timeout=120) as client, client.stream(TEXT, **QUICK) as chunks:
        return summary(Speech.join([chunk async for chunk in chunks]))


def main(grpc, http, clip):
    results = {
        "grpc": use_client(grpc, clip),
        "http": use_client(f"http://{http}", clip),
        "async": asyncio.run(use_async_client(grpc)),
    }
    print(json.dumps({"client": indextts_client.__file__, "results": results}))


if __name__ == "__main__":
    main(*sys.argv[1:])
