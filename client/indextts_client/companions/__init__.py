"""Adapters that put a served companion into its makers' Python code. They use the torch that it brings."""

FLOW_ENCODER = "chatterbox_flow_encoder"
DEPFORMER = "personaplex_depformer"
MODELS = (FLOW_ENCODER, DEPFORMER)
