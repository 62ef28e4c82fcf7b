"""The tests mirror the source's folders. docs/internals/development.md describes their tiers."""
