# /// script
# dependencies = [
#   "langchain==1.7.1",
#   "langchain-core==1.9.6",
#   "langchain-openai==1.8.11",
#   "langgraph==1.3.6",
#   "openai==3.76.1",
#   "mlflow==3.19.0",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["retrieval"]
# ///
import os

# MLflow joins the tracer provider that has our exporters.
os.environ["MLFLOW_USE_DEFAULT_TRACER_PROVIDER"] = "false"
os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///mlflow.db"

import mlflow
from graph import ask
from mlflow.entities.trace_location import MlflowExperimentLocation
from shop import play

mlflow.tracing.set_destination(MlflowExperimentLocation(mlflow.set_experiment("shop").experiment_id))
mlflow.langchain.autolog()
play(ask)
