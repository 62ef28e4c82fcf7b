"""Encodes normalised text as the token ids of IndexTTS-2.5 or IndexTTS-2."""
