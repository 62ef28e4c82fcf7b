"""Networks of other speech systems, each served as one optional Triton model."""

from .chatterbox import CHATTERBOX
from .personaplex import PERSONAPLEX

COMPANIONS = {"chatterbox": CHATTERBOX, "personaplex": PERSONAPLEX}  # By their names for `export --model`.
