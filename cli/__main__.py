"""`python -m geo.cli` is the same as `geo`."""

from geo.cli.main import main

main()
