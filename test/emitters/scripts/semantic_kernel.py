# /// script
# dependencies = [
#   "semantic-kernel==1.45.0",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# ///
import logging
import os

# Semantic Kernel reads this when it is imported.
os.environ["SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE"] = "true"

from opentelemetry.sdk._logs import LoggingHandler
from semantic_kernel import Kernel
from semantic_kernel.agents import ChatCompletionAgent, ChatHistoryAgentThread
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import kernel_function
from shop import AGENT, CONVERSATION_ID, MODEL, SUB_AGENT, get_order, play, track_parcel

# A model call's messages go to Python's logging, and not to its span.
logger = logging.getLogger("semantic_kernel.utils.telemetry")
logger.addHandler(LoggingHandler())
logger.setLevel(logging.INFO)
service = OpenAIChatCompletion(ai_model_id=MODEL)
sub_agent = ChatCompletionAgent(service=service, **SUB_AGENT)


async def policy(input: str) -> str:
    """Answers questions about refunds."""
    return str(await sub_agent.get_response(input))


kernel = Kernel()
kernel.add_functions("shop", [kernel_function(function) for function in (get_order, track_parcel, policy)])
agent = ChatCompletionAgent(service=service, kernel=kernel, **AGENT)
thread = ChatHistoryAgentThread(thread_id=CONVERSATION_ID)


async def ask(text, stream):
    if stream:
        return "".join([str(piece) async for piece in agent.invoke_stream(text, thread=thread)])
    return str(await agent.get_response(text, thread=thread))


play(ask)
