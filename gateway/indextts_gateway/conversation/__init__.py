"""The WebSocket on which a language model's reply is spoken while it is being written."""
