"""These tests compare whole exports with the official code's recordings and with other references."""
