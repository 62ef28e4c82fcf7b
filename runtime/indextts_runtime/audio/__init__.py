"""From an audio file's bytes to the features that the encoders take."""
