"""`python -m widemargin` is the command line."""

from widemargin.cli.main import run

run()
