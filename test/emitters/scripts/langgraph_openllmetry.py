# /// script
# dependencies = [
#   "langchain==1.7.1",
#   "langchain-core==1.9.6",
#   "langchain-openai==1.8.11",
#   "langgraph==1.3.6",
#   "openai==3.76.1",
#   "opentelemetry-instrumentation-langchain==0.62.4",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["retrieval"]
# ///
from graph import ask
from opentelemetry.instrumentation.langchain import LangchainInstrumentor
from shop import play

LangchainInstrumentor().instrument()
play(ask)
