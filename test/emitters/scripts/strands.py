# /// script
# dependencies = [
#   "strands-agents[openai]==1.70.0",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.2",
#   "opentelemetry-sdk==1.45.2",
# ]
# tool.capture.variants = ["latest", "pause"]
# ///
import os

from shop import AGENT, CONVERSATION_ID, DESCRIPTIONS, MODEL, SUB_AGENT, USER_ID, VARIANT, get_order, play, track_parcel
from strands import Agent, tool
from strands.models.openai import OpenAIModel

if VARIANT == "latest":
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental,gen_ai_tool_definitions"


def make_agent(agent, **options):
    model = OpenAIModel(model_id=MODEL)
    return Agent(model=model, name=agent["name"], system_prompt=agent["instructions"], callback_handler=None, **options)


@tool(name="get_order", context=True)
def ask_first(order_id: str, tool_context):
    """Looks up an order."""
    tool_context.interrupt("approval", reason="May I?")


policy = make_agent(SUB_AGENT, description=DESCRIPTIONS["policy"]).as_tool()
agent = make_agent(
    AGENT,
    tools=[ask_first if VARIANT == "pause" else tool(get_order), tool(track_parcel), policy],
    trace_attributes={"session.id": CONVERSATION_ID, "user.id": USER_ID},
)


async def ask(text, stream):
    if stream:
        return "".join([event.get("data", "") async for event in agent.stream_async(text)])
    result = await agent.invoke_async(text)
    return None if result.interrupts else str(result).strip()


play(ask)
