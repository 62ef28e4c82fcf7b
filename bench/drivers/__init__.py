"""Programs that take a line of JSON for each order, and answer "Done" and JSON."""
