"""Direction is the SSML in a text that sets who speaks and how. `turns.find_turns` is the entry point."""
