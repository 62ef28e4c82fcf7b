"""Runs the real Pipecat, LiveKit and Node SDK of OpenAI against the gateway."""
