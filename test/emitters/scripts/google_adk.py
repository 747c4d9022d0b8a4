# /// script
# dependencies = [
#   "google-adk==2.17.1",
#   "litellm==1.115.1",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.2",
#   "opentelemetry-sdk==1.45.2",
# ]
# tool.capture.variants = ["handoff", "legacy", "legacy-handoff"]
# ///
import os

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import Content, Part
from shop import AGENT, CONVERSATION_ID, DESCRIPTIONS, MODEL, SUB_AGENT, USER_ID, VARIANT, get_order, play, track_parcel

if VARIANT.startswith("legacy"):
    os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"
else:
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"


def make_agent(agent, **options):
    return LlmAgent(name=agent["name"], instruction=agent["instructions"], model=LiteLlm(f"openai/{MODEL}"), **options)


def report_error(tool, args, tool_context, error):
    return {"error": str(error)}


policy = make_agent(SUB_AGENT, description=DESCRIPTIONS["policy"])
if VARIANT.endswith("handoff"):
    agent = make_agent(AGENT, sub_agents=[policy])
else:
    agent = make_agent(AGENT, tools=[get_order, track_parcel, AgentTool(policy)], on_tool_error_callback=report_error)
runner = Runner(app_name="shop", agent=agent, session_service=InMemorySessionService(), auto_create_session=True)


async def ask(text, stream):
    events = runner.run_async(
        user_id=USER_ID,
        session_id=CONVERSATION_ID,
        new_message=Content(role="user", parts=[Part(text=text)]),
        run_config=RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE),
    )
    return [event async for event in events][-1].content.parts[0].text


play(ask)
