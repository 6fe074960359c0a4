"""Gymnasium plants, and how any environment is described and stepped in batches."""
