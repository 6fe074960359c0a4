"""Searches over settings: what Optuna proposes, how a proposal is scored, and which one wins."""
