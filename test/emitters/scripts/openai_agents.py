# /// script
# dependencies = [
#   "openai-agents==0.28.0",
#   "opentelemetry-instrumentation-openai-agents-v2==0.1.0",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["chat", "handoff", "pause"]
# ///
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool, set_default_openai_api, set_trace_processors
from opentelemetry.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from shop import AGENT, CONVERSATION_ID, DESCRIPTIONS, MODEL, SUB_AGENT, USER_ID, VARIANT, get_order, play, track_parcel

# The default processor uploads traces to OpenAI.
set_trace_processors([])
OpenAIAgentsInstrumentor().instrument(capture_message_content="span_only")
set_default_openai_api("chat_completions" if VARIANT == "chat" else "responses")
policy = Agent(**SUB_AGENT, model=MODEL)
if VARIANT == "handoff":
    agent = Agent(**AGENT, model=MODEL, handoffs=[policy])
else:
    look_up = function_tool(get_order, needs_approval=VARIANT == "pause")
    tools = [look_up, function_tool(track_parcel), policy.as_tool("policy", DESCRIPTIONS["policy"])]
    agent = Agent(**AGENT, model=MODEL, tools=tools)
config = RunConfig(group_id=CONVERSATION_ID, trace_metadata={"user_id": USER_ID})
options = {"session": SQLiteSession(CONVERSATION_ID), "run_config": config}


async def ask(text, stream):
    if not stream:
        return (await Runner.run(agent, text, **options)).final_output
    result = Runner.run_streamed(agent, text, **options)
    async for _ in result.stream_events():
        pass
    return result.final_output


play(ask)
