"""RLlib algorithms that train a cohort. Settings and the registry load no Ray; the rest does."""
