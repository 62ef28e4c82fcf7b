"""Runs in Pipecat's environment: speaks a text as an agent would, and prints an event to a line."""

import asyncio
import json
import re
import sys

from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.workers.runner import WorkerRunner

from indextts_client.agents.pipecat import IndexTTSService


def tell(**event):
    print(json.dumps(event), flush=True)


class Watcher(FrameProcessor):
    def __init__(self):
        super().__init__()
        self.has_audio, self.has_stopped = asyncio.Event(), asyncio.Event()

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.TTSAudioRawFrame):
            tell(seconds=frame.num_frames / frame.sample_rate, rate=frame.sample_rate)
            self.has_audio.set()
        elif isinstance(frame, frames.TTSTextFrame) and frame.pts:
            tell(word=frame.text.strip(), start=frame.pts / 1e9)
        elif isinstance(frame, frames.ErrorFrame):
            tell(error=frame.error)
        elif isinstance(frame, frames.InterruptionFrame | frames.EndFrame):
            self.has_stopped.set()
        await self.push_frame(frame, direction)


async def main(plugin, url, key, text, interrupts, options):
    if plugin == "openai":
        # Pipecat gives up a reply after 3 s without audio, which a busy CPU may take.
        service = OpenAITTSService(base_url=f"{url}/v1", api_key=key, stop_frame_timeout_s=30, **options)
    else:
        given = {name: options.pop(name) for name in ("voice", "sample_rate") if name in options}
        service = IndexTTSService(url=url, api_key=key, options=options, **given)
    worker = PipelineWorker(Pipeline([Watcher(), service, heard := Watcher()]))
    runner = WorkerRunner()
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    tokens = map(frames.LLMTextFrame, re.findall(r"\s*\S+", text))
    await worker.queue_frames([frames.LLMFullResponseStartFrame(), *tokens, frames.LLMFullResponseEndFrame()])
    if interrupts:
        await heard.has_audio.wait()
    await worker.queue_frame(frames.InterruptionFrame() if interrupts else frames.EndFrame())
    await heard.has_stopped.wait()
    tell(end=True)
    await asyncio.to_thread(sys.stdin.read)  # The process stays, or its exit would cancel the work anyway.
    await worker.cancel()
    await running


asyncio.run(main(**json.loads(sys.argv[1])))
