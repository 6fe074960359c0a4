"""Bundles: a trained policy in the forms that run without this package."""
