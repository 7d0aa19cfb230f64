"""`python -m coterie` is the command."""

from coterie.cli.app import main

main()
