"""Sets how urgent a piece of work is for S2Mel and BigVGAN.

Each call has a lead, which is the time until its caller will need the result. The work that is due first is
served first.
"""

# A request to `tts` starts with this lead, because it has no listener who waits between two words.
UNSTREAMED_LEAD_SECONDS = 10.0
# No lead is longer than this, so that any work becomes the most urgent in the end.
MAX_LEAD_SECONDS = 60.0
