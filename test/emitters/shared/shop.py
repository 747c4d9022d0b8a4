"""What the Python scripts share: the scenario, its tools, and OpenTelemetry with both exporters."""

import asyncio
import base64
import json
import os
import re
import sys
import traceback
from pathlib import Path
from urllib.request import urlopen

from azure.monitor.opentelemetry.exporter import AzureMonitorLogExporter, AzureMonitorTraceExporter
from google.protobuf.json_format import MessageToJson
from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

SCENARIO = json.loads(Path("scenario.json").read_text())
VARIANT = sys.argv[1]
MODEL, CONVERSATION_ID, USER_ID = SCENARIO["model"], SCENARIO["conversationId"], SCENARIO["userId"]
AGENT, SUB_AGENT, DESCRIPTIONS = SCENARIO["agent"], SCENARIO["subAgent"], SCENARIO["tools"]
STEPS = {step.get("tool"): step for turn in SCENARIO["turns"] for step in turn["steps"]}
DOCUMENTS = SCENARIO["retrievalTurns"][0]["documents"]


class JsonExporter:
    """Posts what OpenTelemetry's own encoder makes as OTLP JSON, which is protobuf's JSON with ids in hex."""

    def __init__(self, signal, encode):
        self.url, self.encode = f"{os.environ['CAPTURE_OTLP_URL']}/{signal}", encode

    def export(self, batch):
        text = MessageToJson(self.encode(batch), use_integers_for_enums=True)
        ids = r'(?m)^( *"(?:traceId|spanId|parentSpanId)": ")([^"]*)'
        urlopen(self.url, re.sub(ids, lambda found: found[1] + base64.b64decode(found[2]).hex(), text).encode()).close()

    def shutdown(self):
        pass


resource = Resource({"service.name": SCENARIO["service"], "deployment.environment.name": SCENARIO["environment"]})
azure = {"connection_string": os.environ["CAPTURE_CONNECTION_STRING"], "disable_offline_storage": True}
tracer_provider, logger_provider = TracerProvider(resource=resource), LoggerProvider(resource=resource)
trace.set_tracer_provider(tracer_provider)
_logs.set_logger_provider(logger_provider)
for exporter in (JsonExporter("traces", encode_spans), AzureMonitorTraceExporter(**azure)):
    tracer_provider.add_span_processor(BatchSpanProcessor(exporter))
for exporter in (JsonExporter("logs", encode_logs), AzureMonitorLogExporter(**azure)):
    logger_provider.add_log_record_processor(BatchLogRecordProcessor(exporter))


def get_order(order_id: str) -> dict:
    """Looks up an order."""
    return STEPS["get_order"]["result"]


def track_parcel(order_id: str) -> str:
    """Asks the carrier where a parcel is."""
    raise RuntimeError(STEPS["track_parcel"]["error"])


def add_documents(question, texts):
    return "Answer from these passages.\n\n{}\n\nQuestion: {}".format("\n".join(texts), question)


def ask_for_title(question):
    return f"Give this chat a title of three words: {question}"


def play(ask):
    """Puts each turn to `async ask(text, stream)`, and leaves the answers for the runner, with null for a crash."""

    async def converse():
        outcomes = []
        for turn in SCENARIO["turns"]:
            try:
                outcomes.append(await ask(turn["user"], turn.get("stream", False)))
            except Exception:
                traceback.print_exc(limit=-3)
                outcomes.append(None)
        return outcomes

    Path("outcomes.json").write_text(json.dumps(asyncio.run(converse())))
    tracer_provider.force_flush()
    logger_provider.force_flush()
