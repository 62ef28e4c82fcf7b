"""Encodes reference clips into conditioning, caches the results, and stores named voices."""
