# /// script
# dependencies = [
#   "langchain==1.7.1",
#   "langchain-core==1.9.6",
#   "langchain-openai==1.8.11",
#   "langgraph==1.3.6",
#   "langchain-azure-ai[opentelemetry]==1.2.12",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.2",
#   "opentelemetry-sdk==1.45.2",
# ]
# tool.capture.variants = ["retrieval", "pause"]
# ///
from graph import ask
from langchain_azure_ai.callbacks.tracers import AzureAIOpenTelemetryTracer
from shop import play

tracer = AzureAIOpenTelemetryTracer(enable_content_recording=True, auto_configure_azure_monitor=False)
play(lambda text, stream: ask(text, stream, [tracer]))
