"""From a plan to stored runs: what is missing, which runs train together, and in what order."""
