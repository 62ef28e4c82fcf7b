"""What the server and its callers both find in a text: markup, silent elements and the ends of sentences."""
