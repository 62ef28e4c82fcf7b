"""Opens an exported repository for serving, and divides the GPU's memory among its models."""
