"""`python -m rjax` is the `rjax` command."""

from rjax.cli import main

main()
