"""The tests mirror the source's folders. docs/development.md describes their tiers."""
