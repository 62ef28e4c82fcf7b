"""Names the folders of the checkout, of the tests' data and of the tests' exports."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
DATA = CHECKOUT / "tests" / "data"
BUILD = CHECKOUT / "build" / "tests"
