"""Names the Triton models and the dynamic axes that the graphs of several stages share."""

from ..graph import Axis

ENCODERS = ["conditioning_encoders"]
DECODER = ["gpt_decoder"]
S2MEL = ["s2mel"]
VOCODER = ["bigvgan"]

# Most graphs serve one request at a time. Only the decoder, the flow step and the vocoder take batches.
BATCH = Axis("batch", examples=(2, 1, 3), limits=(1, 1, 1))

# A voice's clip lasts 1 to 15 s, and usually 5. These count its frames for w2v-BERT, CAM++ and the mel.
CLIP_FRAMES = Axis("clip_frames", examples=(60, 49, 83), limits=(49, 249, 750))
FBANK_FRAMES = Axis("fbank_frames", examples=(430, 98, 251), limits=(98, 498, 1500))
PROMPT_FRAMES = Axis("prompt_frames", examples=(90, 86, 101), limits=(86, 430, 1292))
