# /// script
# dependencies = [
#   "opentelemetry-instrumentation-openai-v2==2.4b0",
#   "opentelemetry-util-genai==0.4b0",
#   "httpx==0.28.1",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["events", "bare", "retrieval"]
# ///
import json
import os

from opentelemetry import trace
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from plain_loop import answer_from, ask_policy, run_loop
from shop import AGENT, CONVERSATION_ID, DOCUMENTS, USER_ID, VARIANT, get_order, play, track_parcel

if VARIANT == "events":
    # By default the instrumentation follows the older convention, with one log record for each message.
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
else:
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
OpenAIInstrumentor().instrument()
history = [{"role": "system", "content": AGENT["instructions"]}]
tools = {"get_order": get_order, "track_parcel": track_parcel, "policy": ask_policy}


def search(text):
    """No instrumentation sees an app's own search, so the app writes the convention's span."""
    found = [{"id": name, "score": 0.8, "content": content} for name, content in DOCUMENTS.items()]
    attributes = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": text,
        "gen_ai.retrieval.documents": json.dumps(found),
    }
    with trace.get_tracer("shop").start_as_current_span("retrieval help", attributes=attributes):
        return DOCUMENTS.values()


async def ask(text, stream):
    if VARIANT == "bare":
        return await run_loop(history, tools, text, stream)
    # This span stands for a web framework's. Without one, each model call is a trace of its own.
    marks = {"session.id": CONVERSATION_ID, "enduser.id": USER_ID}
    with trace.get_tracer("shop").start_as_current_span("POST /chat", kind=trace.SpanKind.SERVER, attributes=marks):
        if VARIANT == "retrieval":
            return await answer_from(search(text), text)
        return await run_loop(history, tools, text, stream)


play(ask)
