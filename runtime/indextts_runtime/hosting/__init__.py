"""Gives the models what they share: their interface to the server, their queues, and their batching."""
