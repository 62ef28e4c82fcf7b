"""These tests cover the stages that turn codes into mel, and mel into a waveform."""
