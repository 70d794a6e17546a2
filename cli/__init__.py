"""The `geo` command: parse, call, print."""
