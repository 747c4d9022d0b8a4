# /// script
# dependencies = [
#   "agent-framework-core==1.26.0",
#   "agent-framework-openai==1.18.2",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["responses", "retrieval"]
# ///
from agent_framework import Agent, AgentSession, ContextProvider, Message
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from shop import AGENT, CONVERSATION_ID, DESCRIPTIONS, DOCUMENTS, MODEL, SUB_AGENT, USER_ID, VARIANT
from shop import ask_for_title, get_order, play, track_parcel

enable_instrumentation(enable_sensitive_data=True)
if VARIANT == "responses":
    # The service keeps the history, and only such a session's id is traced.
    client, session = OpenAIChatClient(model=MODEL), AgentSession(service_session_id=CONVERSATION_ID)
else:
    client, session = OpenAIChatCompletionClient(model=MODEL), AgentSession(session_id=CONVERSATION_ID)
policy = Agent(client=client, **SUB_AGENT).as_tool(description=DESCRIPTIONS["policy"], arg_name="input")
agent = Agent(client=client, **AGENT, tools=[get_order, track_parcel, policy], default_options={"user": USER_ID})


class Library(ContextProvider):
    async def before_run(self, *, context, **_):
        context.extend_messages(self.source_id, [Message("user", [text]) for text in DOCUMENTS.values()])

    async def after_run(self, *, context, **_):
        await client.get_response([Message("user", [ask_for_title(context.input_messages[-1].text)])])


if VARIANT == "retrieval":
    agent = Agent(client=client, **AGENT, context_providers=[Library("library")])


async def ask(text, stream):
    if stream:
        return "".join([update.text async for update in agent.run(text, session=session, stream=True)])
    return (await agent.run(text, session=session)).text


play(ask)
