"""`python -m faircore` is the `faircore` command."""

from faircore.cli import main

main()
