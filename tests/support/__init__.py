"""These modules hold the helpers and doubles that several tests share. None of them is a test."""
