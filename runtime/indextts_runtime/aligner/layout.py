"""Names the aligner's files and the sizes of its graph, on which export and the runtime must agree."""

from ..manifest import specs

MODEL = "aligner"
GRAPH = "whisper"
VOCABULARY = "aligner/1/vocabulary.json"

MEL_HOP = 160
MEL_FRAMES_PER_FRAME = 2
FRAMES_PER_SECOND = 50
# Whisper was trained on 30 s, and does as well on less. A window is padded to a whole number of steps, and
# only windows of one length share a batch, so no result depends on its neighbours.
MAX_FRAMES = 30 * FRAMES_PER_SECOND
FRAME_STEP = 3 * FRAMES_PER_SECOND
MAX_TOKENS = 448
PROMPT_TOKENS = 4
SPELLINGS = 6  # So many tokens may count as the right one in each place.
MAX_BATCH = specs.ALIGNER_WINDOWS
