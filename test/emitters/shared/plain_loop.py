"""The tool loop that an app writes for itself around the OpenAI client."""

import json

from openai import AsyncOpenAI
from shop import AGENT, DESCRIPTIONS, MODEL, SUB_AGENT, USER_ID, add_documents, ask_for_title

client = AsyncOpenAI()


def define(name):
    parameters = {"type": "object", "properties": {"input" if name == "policy" else "order_id": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": DESCRIPTIONS[name], "parameters": parameters}}


async def ask_policy(input):
    messages = [{"role": "system", "content": SUB_AGENT["instructions"]}, {"role": "user", "content": input}]
    return (await client.chat.completions.create(model=MODEL, messages=messages)).choices[0].message.content


async def complete(stream, **request):
    if not stream:
        return (await client.chat.completions.create(**request)).choices[0].message.model_dump(exclude_none=True)
    message = {"role": "assistant", "content": ""}
    async for chunk in await client.chat.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    ):
        for choice in chunk.choices:
            message["content"] += choice.delta.content or ""
            for call in choice.delta.tool_calls or []:
                if call.id:
                    message.setdefault("tool_calls", []).append(call.model_dump(exclude={"index"}, exclude_none=True))
                else:
                    message["tool_calls"][call.index]["function"]["arguments"] += call.function.arguments
    return message


async def run_loop(history, tools, text, stream):
    history.append({"role": "user", "content": text})
    while True:
        message = await complete(stream, model=MODEL, messages=history, tools=[*map(define, tools)], user=USER_ID)
        history.append(message)
        if "tool_calls" not in message:
            return message["content"]
        for call in message["tool_calls"]:
            try:
                result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                content = await result if hasattr(result, "__await__") else json.dumps(result)
            except RuntimeError as error:
                content = f"Error: {error}"
            history.append({"role": "tool", "tool_call_id": call["id"], "content": content})


async def answer_from(passages, text):
    prompt = {"role": "user", "content": add_documents(text, passages)}
    answer = await complete(False, model=MODEL, messages=[{"role": "system", "content": AGENT["instructions"]}, prompt])
    await complete(False, model=MODEL, messages=[{"role": "user", "content": ask_for_title(text)}])
    return answer["content"]
