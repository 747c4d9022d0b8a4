# /// script
# dependencies = [
#   "pydantic-ai-slim[openai]==2.82.0",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["pause"]
# ///
import shop
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.exceptions import ToolFailed
from shop import AGENT, CONVERSATION_ID, MODEL, SUB_AGENT, USER_ID, VARIANT, get_order, play

Agent.instrument_all()
sub_agent = Agent(f"openai-chat:{MODEL}", **SUB_AGENT)


def track_parcel(order_id: str) -> str:
    """Asks the carrier where a parcel is."""
    try:
        return shop.track_parcel(order_id)
    except RuntimeError as error:
        raise ToolFailed(str(error)) from error


async def policy(input: str) -> str:
    """Answers questions about refunds."""
    return (await sub_agent.run(input)).output


agent = Agent(f"openai-chat:{MODEL}", **AGENT, tools=[get_order, track_parcel, policy])
if VARIANT == "pause":
    tools = [Tool(get_order, requires_approval=True)]
    agent = Agent(f"openai-chat:{MODEL}", **AGENT, tools=tools, output_type=[str, DeferredToolRequests])
history = []


async def ask(text, stream):
    options = {"message_history": history, "conversation_id": CONVERSATION_ID, "metadata": {"user_id": USER_ID}}
    if stream:
        async with agent.run_stream(text, **options) as result:
            answer = "".join([piece async for piece in result.stream_text(delta=True)])
    else:
        result = await agent.run(text, **options)
        answer = result.output
    history.extend(result.new_messages())
    return answer if isinstance(answer, str) else None


play(ask)
