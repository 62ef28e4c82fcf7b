"""Speaks a reply as its words arrive, in a Pipecat pipeline that prints what a transport would be given.

python examples/pipecat_reply.py [GATEWAY_URL]
"""

import asyncio
import sys

from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.workers.runner import WorkerRunner

from indextts_client.agents.pipecat import IndexTTSService


class Printer(FrameProcessor):
    async def process_frame(self, frame: frames.Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.TTSAudioRawFrame):
            print(f"{frame.num_frames / frame.sample_rate:.1f} s of audio")
        elif isinstance(frame, frames.TTSTextFrame):
            print(frame.text)
        await self.push_frame(frame, direction)


async def main(url: str = "http://127.0.0.1:8080") -> None:
    happy = {"extra_params": {"emo_vector": [0.5, 0, 0, 0, 0, 0, 0, 0]}}
    worker = PipelineWorker(Pipeline([IndexTTSService(url=url, voice="default", options=happy), Printer()]))
    tokens = map(frames.LLMTextFrame, ["Good", " morning.", " Your", " train", " is", " ready."])
    await worker.queue_frames(
        [frames.LLMFullResponseStartFrame(), *tokens, frames.LLMFullResponseEndFrame(), frames.EndFrame()]
    )
    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()


asyncio.run(main(*sys.argv[1:]))
