"""Runs the companions, which are networks of other speech systems that are served beside IndexTTS."""
