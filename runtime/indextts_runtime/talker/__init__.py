"""Generates codes from text with GPT-2, for all requests at once.

The `talker` model runs `mailboxes.py` and `scheduler.py`, which hold no tensors of the network. It calls the
`gpt_decoder` model, which runs `decoder.py` and owns the engines and the KV cache.
"""
