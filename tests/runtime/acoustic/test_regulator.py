"""The length regulator takes each frame from the position that the official code does."""

import numpy as np
import torch

from indextts_runtime.acoustic.regulator import frame_sources


def test_frames_are_interpolated_exactly_as_torch_does_it():
    random = np.random.default_rng(0)
    for length in random.integers(1, 3631, 300).tolist():
        frames = max(1, int(length * 1.72 * random.choice([0.5, 1, 1.3, 2])))
        expected = torch.nn.functional.interpolate(torch.arange(float(length))[None, None], frames)[0, 0]
        np.testing.assert_array_equal(frame_sources(length, frames), expected)
