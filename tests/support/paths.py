"""Where the checkout, the tests' data and the tests' exports are."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DATA = CHECKOUT / "tests" / "data"
BUILD = CHECKOUT / "build" / "tests"
