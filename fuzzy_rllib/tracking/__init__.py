"""The record of every sweep, in MLflow. No other package imports MLflow.

MLflow reads these variables as it is imported, so they are set here, before any module of this package runs.
"""

import logging
import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""  # by default a GitHub address
os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")

# It logs a traceback for each database error that it raises. Importing MLflow resets levels, not filters.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: record.exc_info is None)
