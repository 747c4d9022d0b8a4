# /// script
# dependencies = [
#   "crewai==1.15.44",
#   "openinference-instrumentation-crewai==1.1.21",
#   "openinference-instrumentation-openai==0.1.81",
#   "openai==2.54.0",
#   "azure-monitor-opentelemetry-exporter==1.0.0b59",
#   "opentelemetry-exporter-otlp-proto-common==1.45.3",
#   "opentelemetry-sdk==1.45.3",
# ]
# ///
import asyncio

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation import using_attributes
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from shop import AGENT, CONVERSATION_ID, MODEL, SUB_AGENT, USER_ID, get_order, play, track_parcel

CrewAIInstrumentor().instrument()
OpenAIInstrumentor().instrument()


def run_crew(agent, tools, text):
    llm = LLM(model=MODEL, max_retries=0)
    worker = Agent(
        role=agent["name"], goal="Help.", backstory=agent["instructions"], llm=llm, tools=tools, max_retry_limit=0
    )
    task = Task(description="{question}", expected_output="A short reply.", agent=worker)
    return Crew(name=agent["name"], agents=[worker], tasks=[task]).kickoff({"question": text}).raw


def policy(input: str) -> str:
    """Answers questions about refunds."""
    return run_crew(SUB_AGENT, [], input)


tools = [tool(function) for function in (get_order, track_parcel, policy)]
with using_attributes(session_id=CONVERSATION_ID, user_id=USER_ID):
    play(lambda text, stream: asyncio.to_thread(run_crew, AGENT, tools, text))
