"""What a stored sweep says: its results, comparisons and winner. Nothing here loads torch or Ray."""
