"""Services for the voice agent frameworks Pipecat and LiveKit, which docs/clients.md describes."""
