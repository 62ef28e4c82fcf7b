"""Turns codes into sound: S2Mel makes a mel spectrogram of them, and the vocoder makes a waveform of that."""
