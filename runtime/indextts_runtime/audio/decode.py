"""Turns the bytes of an audio file into a reference clip: its track, its channel and its 15 s."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from ..errors import InvalidInput
from .channels import Mixer
from .selection import MAX_SKIPPED_SECONDS, MIN_SECONDS, Clip, select
from .tracks import UNDECODABLE, AudioFile, TooMuchWork

SILENT_PEAK = 1e-4  # A clip with a lower peak is silent. This is about three steps of 16-bit audio.
UNSCALED_PEAK = 4  # A floating-point file with a higher peak holds integer samples.
NOT_AUDIO = (
    "cannot be decoded. It must be the bytes of a WAV, FLAC, MP3, M4A, Ogg, WebM, AMR or WMA file, "
    "or a data: URL of them, never a path or an address"
)


def decode(data: bytes, name: str) -> Clip:
    """Returns the clip of the first track that has one. Errors call the file `name`, the input it came in."""
    file = AudioFile(data)
    try:
        tracks = file.tracks()
    except UNDECODABLE as error:
        raise InvalidInput(name, NOT_AUDIO) from error
    refusals = []
    for track in tracks:
        try:
            return _checked(_read_track(file, track), name)
        except InvalidInput as error:
            refusals.append(error)
        except UNDECODABLE:
            refusals.append(InvalidInput(name, NOT_AUDIO))
        except TooMuchWork:
            advice = "Save it in mono or stereo, with no long silence first"
            refusals.append(InvalidInput(name, f"takes too much decoding. {advice}"))
    raise refusals[0] if refusals else InvalidInput(name, NOT_AUDIO)


def _read_track(file: AudioFile, track: int) -> Clip:
    work_before = file.work
    with np.errstate(all="ignore"):
        clip = _read(file, track, mixer := Mixer())
        if (channel := mixer.better_channel()) is None:
            return clip
        file.work = work_before  # One reading may use up the bound, and this one must not fail for that.
        return replace(_read(file, track, Mixer(channel)), channel=channel)


def _read(file: AudioFile, track: int, mixer: Mixer) -> Clip:
    with closing(file.blocks(track)) as blocks:
        return select((mixer.mono(channels, rate), rate) for channels, rate in blocks)


def _checked(clip: Clip, name: str) -> Clip:
    seconds = len(clip.samples) / clip.rate
    if seconds < MIN_SECONDS:
        length = f"{int(seconds * 100) / 100} s"
        if clip.skipped_seconds:
            length += " after its leading silence"
        raise InvalidInput(name, f"must be at least {MIN_SECONDS} s long; this clip is {length}")
    peak = np.abs(clip.samples).max()
    if not np.isfinite(peak):
        raise InvalidInput(name, "is damaged: it has samples that are not finite numbers")
    if peak > UNSCALED_PEAK:
        clip.samples[:] /= peak
    if np.ptp(clip.samples) < 2 * SILENT_PEAK:
        raise InvalidInput(name, f"is silent; it must have speech in its first {MAX_SKIPPED_SECONDS} s")
    return clip
