"""What protects the gateway: who may call, and how much memory, disk and time a caller gets."""
