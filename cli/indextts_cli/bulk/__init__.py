"""What `batch` and `dub` share: reading files that list many utterances, speaking them, and resuming."""
