"""`python -m fuzzy_rllib` is the `fuzzy-rllib` command."""

from fuzzy_rllib.cli import main

main()
