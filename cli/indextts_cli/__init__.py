"""The `indextts-triton` command. `main` lists the commands, and docs/use/command-line.md describes them."""
