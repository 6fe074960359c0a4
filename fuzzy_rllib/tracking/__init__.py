"""The record of every sweep. This is the only package that imports MLflow."""
