"""Serves OpenAI's and vLLM-Omni's speech routes and a web page in front of Triton (docs/api/gateway.md)."""
