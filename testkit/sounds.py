"""Makes, encodes and decodes audio files for tests."""

import io
import wave

import av
import numpy as np


def noise(seconds, rate=22050, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, int(seconds * rate))


def tone(seconds, rate, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)


def wav(samples, rate=22050):
    """16-bit. `samples` is [time] or [time, channels]."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((samples.size // len(samples), 2, rate, 0, "NONE", ""))
        writer.writeframes((samples * 32767).astype("<i2").tobytes())
    return file.getvalue()


def decode(data, raw=None, rate=None):
    """The samples and their rate. `raw` is FFmpeg's name of a format that has no header."""
    options = {"sample_rate": str(rate)} if raw else {}
    with av.open(io.BytesIO(data), format=raw, options=options) as file:
        as_float, rate = av.AudioResampler("flt", "mono"), file.streams.audio[0].rate
        frames = [part for frame in file.decode(audio=0) for part in as_float.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), rate


def encode(samples, rate, container, codec, bit_rate=None, **options):
    file = io.BytesIO()
    with av.open(file, "w", format=container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        stream.bit_rate = bit_rate or stream.bit_rate or 0
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
        frame.sample_rate = rate
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def true_peak(samples: np.ndarray) -> float:
    """Returns the level in dB of the highest peak between the samples, by Fourier interpolation."""
    padded = np.pad(samples, 1000)
    return float(20 * np.log10(8 * np.abs(np.fft.irfft(np.fft.rfft(padded), 8 * len(padded))).max()))
