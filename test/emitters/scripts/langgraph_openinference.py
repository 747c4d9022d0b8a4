# /// script
# dependencies = [
#   "langchain==1.7.1",
#   "langchain-core==1.9.6",
#   "langchain-openai==1.8.11",
#   "langgraph==1.3.6",
#   "openinference-instrumentation==0.1.86",
#   "openinference-instrumentation-langchain==0.1.90",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["retrieval"]
# ///
from graph import ask
from openinference.instrumentation import using_user
from openinference.instrumentation.langchain import LangChainInstrumentor
from shop import USER_ID, play

LangChainInstrumentor().instrument()
with using_user(USER_ID):
    play(ask)
