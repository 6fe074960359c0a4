"""Online fuzzy Q-learning, for the policies `fql`, `dfql` and `denfis`."""
