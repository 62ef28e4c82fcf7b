"""Listens to speech with Whisper, whose text is forced, to tell when each word was said and how surely."""
