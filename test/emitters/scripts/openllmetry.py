# /// script
# dependencies = [
#   "traceloop-sdk==0.62.4",
#   "opentelemetry-instrumentation-openai==0.62.4",
#   "httpx==0.28.1",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.2",
#   "opentelemetry-sdk==1.45.2",
# ]
# tool.capture.variants = ["retrieval"]
# ///
from opentelemetry.sdk.trace import SpanProcessor
from plain_loop import answer_from, ask_policy, run_loop
from shop import AGENT, CONVERSATION_ID, DOCUMENTS, SCENARIO, SUB_AGENT, USER_ID, VARIANT, get_order, play, track_parcel
from traceloop.sdk import Traceloop
from traceloop.sdk.decorators import agent, tool, workflow
from traceloop.sdk.instruments import Instruments
from traceloop.sdk.tracing.tracing import set_conversation_id

# Traceloop joins the tracer provider that has our exporters. Given no processor, it would add its own exporter.
Traceloop.init(
    SCENARIO["service"], processor=SpanProcessor(), instruments={Instruments.OPENAI}, telemetry_enabled=False
)
history = [{"role": "system", "content": AGENT["instructions"]}]
tools = {
    "get_order": tool()(get_order),
    "track_parcel": tool()(track_parcel),
    "policy": agent(name=SUB_AGENT["name"])(ask_policy),
}


@workflow(name=AGENT["name"])
async def answer(text, stream):
    if VARIANT == "retrieval":
        return await answer_from(DOCUMENTS.values(), text)
    return await run_loop(history, tools, text, stream)


async def ask(text, stream):
    set_conversation_id(CONVERSATION_ID)
    Traceloop.set_association_properties({"session_id": CONVERSATION_ID, "user_id": USER_ID})
    return await answer(text, stream)


play(ask)
