"""Exports networks of other speech systems, each of which is served as one optional Triton model."""

from .chatterbox import CHATTERBOX
from .personaplex import PERSONAPLEX

# The keys are the names that `export --model` takes.
COMPANIONS = {"chatterbox": CHATTERBOX, "personaplex": PERSONAPLEX}
