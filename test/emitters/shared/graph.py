"""The LangGraph app that each of its tracers watches."""

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from shop import AGENT, CONVERSATION_ID, DOCUMENTS, MODEL, SUB_AGENT, USER_ID, VARIANT
from shop import add_documents, ask_for_title, get_order, track_parcel

model = ChatOpenAI(model=MODEL, stream_usage=True)
sub_agent = create_agent(model, name=SUB_AGENT["name"], system_prompt=SUB_AGENT["instructions"])


async def policy(input: str) -> str:
    """Answers questions about refunds."""
    return (await sub_agent.ainvoke({"messages": [{"role": "user", "content": input}]}))["messages"][-1].content


@wrap_tool_call
async def report_errors(request, handler):
    try:
        return await handler(request)
    except RuntimeError as error:
        return ToolMessage(f"Error: {error}", tool_call_id=request.tool_call["id"], status="error")


@tool("get_order")
def ask_first(order_id: str):
    """Looks up an order."""
    interrupt("May I?")


agent = create_agent(
    model,
    [ask_first if VARIANT == "pause" else get_order, track_parcel, policy],
    name=AGENT["name"],
    system_prompt=AGENT["instructions"],
    middleware=[report_errors],
    checkpointer=InMemorySaver(),
)


class Library(BaseRetriever):
    def _get_relevant_documents(self, query, run_manager):
        return [Document(text, metadata={"source": name}) for name, text in DOCUMENTS.items()]


class State(MessagesState):
    passages: list[str]
    title: str


async def search(state):
    return {"passages": [one.page_content for one in await Library().ainvoke(state["messages"][-1].content)]}


async def answer(state):
    prompt = add_documents(state["messages"][-1].content, state["passages"])
    return {"messages": [await model.ainvoke([("system", AGENT["instructions"]), ("user", prompt)])]}


async def name_chat(state):
    return {"title": (await model.ainvoke(ask_for_title(state["messages"][0].content))).content}


if VARIANT == "retrieval":
    graph = StateGraph(State).add_sequence([search, answer, name_chat]).add_edge(START, "search")
    agent = graph.compile(name=AGENT["name"], checkpointer=InMemorySaver())


async def ask(text, stream, callbacks=()):
    request = {"messages": [{"role": "user", "content": text}]}
    config = {
        "configurable": {"thread_id": CONVERSATION_ID},
        "metadata": {"user_id": USER_ID},
        "callbacks": [*callbacks],
    }
    if stream:
        async for _ in agent.astream(request, config, stream_mode="messages"):
            pass
    else:
        await agent.ainvoke(request, config)
    return (await agent.aget_state(config)).values["messages"][-1].content or None
