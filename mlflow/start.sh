#!/bin/sh
# Start the team server for the whole network, behind its login. Options go to `fuzzy-rllib server`.
exec fuzzy-rllib server --host 0.0.0.0 "$@"
