"""Evaluation, statistics and analyses of trained policies."""
