"""CMA-ES on a policy's numbers (Hansen, arXiv 1604.00772), judged by whole greedy episodes."""
