"""The team server: MLflow on PostgreSQL, behind a login."""
