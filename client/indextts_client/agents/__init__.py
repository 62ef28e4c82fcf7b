"""Services for the voice agent frameworks Pipecat and LiveKit, which docs/use/clients.md describes."""
