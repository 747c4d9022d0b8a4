# /// script
# dependencies = [
#   "llama-index-core==0.14.26",
#   "llama-index-llms-openai==0.9.1",
#   "openinference-instrumentation-llama-index==4.6.1",
#   "openai==3.76.1",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# tool.capture.variants = ["retrieval"]
# ///
import os

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.query_engine import CustomQueryEngine, RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_attributes
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from shop import AGENT, CONVERSATION_ID, DOCUMENTS, MODEL, SUB_AGENT, USER_ID, VARIANT
from shop import ask_for_title, get_order, play, track_parcel

LlamaIndexInstrumentor().instrument()
llm = OpenAI(MODEL, api_base=os.environ["OPENAI_BASE_URL"], max_retries=0)


def make_agent(agent, tools):
    return FunctionAgent(name=agent["name"], system_prompt=agent["instructions"], llm=llm, tools=tools, streaming=False)


async def policy(input: str) -> str:
    """Answers questions about refunds."""
    return str(await make_agent(SUB_AGENT, []).run(input))


class Library(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(id_=name, text=text), score=0.8) for name, text in DOCUMENTS.items()]


class Desk(CustomQueryEngine):
    def custom_query(self, query_str):
        answer = RetrieverQueryEngine.from_args(Library(), llm=llm).query(query_str)
        llm.complete(ask_for_title(query_str))
        return answer


agent = make_agent(AGENT, [get_order, track_parcel, policy])
memory = ChatMemoryBuffer.from_defaults()


async def ask(text, stream):
    return str(Desk().query(text) if VARIANT == "retrieval" else await agent.run(text, memory=memory))


with using_attributes(session_id=CONVERSATION_ID, user_id=USER_ID):
    play(ask)
