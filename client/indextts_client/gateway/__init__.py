"""Serves OpenAI's and vLLM-Omni's speech routes and a web page in front of Triton; see docs/api/gateway.md."""
