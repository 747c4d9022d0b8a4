"""A scripted model that speaks OpenAI's Chat Completions and Responses APIs, whole or streamed."""

import json

CREATED = 1_790_000_000


def list_replies(turns):
    """Lists what the model says, in the order in which the agent and its sub-agent ask."""
    replies = []
    for turn in turns:
        for step in turn["steps"]:
            replies.append(step)
            if "subAgentUsage" in step:
                replies.append({"answer": step["result"], "usage": step["subAgentUsage"]})
        if "title" in turn:
            replies.append(turn["title"])
    return replies


def make_call(reply, request):
    """Fits the call to the tools on offer, since some frameworks choose the names of tools and parameters."""
    tools = {one["name"]: one for one in (tool.get("function", tool) for tool in request.get("tools") or [])}
    if "handoff" in reply:
        name, values = next(name for name in tools if name.startswith("transfer_to")), [reply["handoff"]]
    elif "tool" in reply:
        name, values = next(name for name in tools if name.endswith(reply["tool"])), reply["arguments"].values()
    else:
        return None
    return {"name": name, "arguments": json.dumps(dict(zip(tools[name]["parameters"].get("properties", {}), values)))}


def split(text):
    """Cuts text inside words, as a model's tokens do."""
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def answer_chat(reply, request, number):
    """Returns the whole answer, and the same answer as a stream's events."""
    text, call = reply.get("answer") or reply.get("text"), make_call(reply, request)
    head = {"id": f"chatcmpl-{number}", "created": CREATED, "model": request["model"]}
    tokens_in, tokens_out = reply["usage"]
    usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
    message, finish = {"role": "assistant", "content": text}, "tool_calls" if call else "stop"
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in split(text or ""))]
    if call:
        message["tool_calls"] = [{"id": reply["id"], "type": "function", "function": call}]
        deltas.append({"tool_calls": [{"index": 0, **message["tool_calls"][0], "function": {**call, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": one}}]} for one in split(call["arguments"])]
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk, "choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [*events, "[DONE]"]


def answer_responses(reply, request, number):
    """Returns the whole answer, and the same answer as a stream's events."""
    text, call = reply.get("answer") or reply.get("text"), make_call(reply, request)
    output, events = [], []

    def add(item, empty, kind, whole):
        place = {"output_index": len(output), "item_id": item["id"], "content_index": 0}
        events.append({"type": "response.output_item.added", **place, "item": {**item, **empty}})
        events.extend({"type": f"response.{kind}.delta", **place, "delta": piece} for piece in split(whole))
        events.append({"type": "response.output_item.done", **place, "item": item})
        output.append(item)

    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {
            "type": "message",
            "id": f"msg_{number}",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
        add(item, {"content": []}, "output_text", text)
    if call:
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": reply["id"], "status": "completed", **call}
        add(item, {"arguments": ""}, "function_call_arguments", call["arguments"])
    tokens_in, tokens_out = reply["usage"]
    conversation = request.get("conversation")
    response = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": CREATED,
        "status": "completed",
        **{key: request.get(key) for key in ("model", "instructions", "previous_response_id")},
        "conversation": {"id": conversation} if isinstance(conversation, str) else conversation,
        "tools": request.get("tools") or [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "output": output,
        "usage": {
            "input_tokens": tokens_in,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": tokens_out,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens_in + tokens_out,
        },
    }
    begun = {"type": "response.created", "response": {**response, "status": "in_progress", "output": [], "usage": None}}
    events = [begun, *events, {"type": "response.completed", "response": response}]
    return response, [{**event, "sequence_number": at} for at, event in enumerate(events)]
