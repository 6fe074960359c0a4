"""Double deep Q-learning (van Hasselt, Guez and Silver, arXiv 1509.06461)."""
