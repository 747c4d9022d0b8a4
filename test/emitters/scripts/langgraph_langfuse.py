# /// script
# dependencies = [
#   "langchain==1.7.1",
#   "langchain-core==1.9.6",
#   "langchain-openai==1.8.11",
#   "langgraph==1.3.6",
#   "openai==3.76.1",
#   "langfuse==5.4.0",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["retrieval"]
# ///
from graph import ask
from langfuse import Langfuse, propagate_attributes
from langfuse.langchain import CallbackHandler
from shop import CONVERSATION_ID, USER_ID, play, tracer_provider

# Langfuse joins the tracer provider that has our exporters, and sends nothing through its own.
Langfuse(public_key="unused", secret_key="unused", tracer_provider=tracer_provider, should_export_span=lambda _: False)
with propagate_attributes(session_id=CONVERSATION_ID, user_id=USER_ID):
    play(lambda text, stream: ask(text, stream, [CallbackHandler()]))
