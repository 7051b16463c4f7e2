"""Stream through Anthropic's SDK, the OpenAI Agents SDK or LangChain, as the argument says.

sdk.go describes the input and output. Each is imported only if it is used, as that takes seconds.
"""

import asyncio
import json
import sys
from typing import Any

Json = dict[str, Any]

TOOL = "record"


def with_anthropic(call: Json, result: Json) -> None:
    import anthropic

    client = anthropic.Anthropic(base_url=call["base_url"], api_key=call["api_key"], max_retries=0)
    options: Json = {
        "model": call["model"],
        "messages": [{"role": "user", "content": call["prompt"]}],
    }
    if call.get("tool"):
        options["tools"] = [
            {"name": TOOL, "description": "Record the answer.", "input_schema": call["tool"]}
        ]
        options["tool_choice"] = {"type": "any"}
    result["counted_tokens"] = client.messages.count_tokens(**options).input_tokens
    with client.messages.stream(
        max_tokens=call["max_tokens"], extra_body={"temperature": 0}, **options
    ) as stream:
        result["chunks"] = sum(event.type == "content_block_delta" for event in stream)
        message = stream.get_final_message()
    usage = message.usage
    result["input_tokens"] = usage.input_tokens + (usage.cache_read_input_tokens or 0)
    result["output_tokens"] = usage.output_tokens
    result["text"] = "".join(block.text for block in message.content if block.type == "text")
    result["tool_calls"] = [block.input for block in message.content if block.type == "tool_use"]


async def with_agents(call: Json, result: Json) -> None:
    import agents
    import openai

    async def record(_: object, arguments: str) -> str:
        result["tool_calls"].append(json.loads(arguments))
        return ""

    agents.set_tracing_disabled(True)
    async with openai.AsyncOpenAI(
        base_url=call["base_url"] + "/v1", api_key=call["api_key"], max_retries=0
    ) as client:
        agent: agents.Agent[None] = agents.Agent(
            name="tester",
            model=agents.OpenAIResponsesModel(call["model"], client),
            model_settings=agents.ModelSettings(temperature=0, max_tokens=call["max_tokens"]),
            tool_use_behavior="stop_on_first_tool",
        )
        if call.get("tool"):
            agent.tools = [agents.FunctionTool(TOOL, "Record the answer.", call["tool"], record)]
            agent.model_settings.tool_choice = "required"
        run = agents.Runner.run_streamed(agent, call["prompt"])
        async for event in run.stream_events():
            result["chunks"] += event.type == "raw_response_event" and event.data.type.endswith(
                ".delta"
            )
    usage = run.context_wrapper.usage
    result.update(
        text=run.final_output, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
    )


def with_langchain(call: Json, result: Json) -> None:
    from langchain_openai import ChatOpenAI

    model: Any = ChatOpenAI(
        base_url=call["base_url"] + "/v1",
        api_key=call["api_key"],
        model=call["model"],
        temperature=0,
        max_completion_tokens=call["max_tokens"],
        max_retries=0,
        stream_usage=True,
    )
    if call.get("tool"):
        tool = {"name": TOOL, "description": "Record the answer.", "parameters": call["tool"]}
        model = model.bind_tools([tool], tool_choice="required")
    if call.get("schema"):
        schema = {"name": "answer", "strict": True, "schema": call["schema"]}
        model = model.bind(response_format={"type": "json_schema", "json_schema": schema})
    chunks = list(model.stream(call["prompt"]))
    message = sum(chunks[1:], chunks[0])
    usage = message.usage_metadata
    result.update(
        text=message.content, chunks=len(chunks), tool_calls=[c["args"] for c in message.tool_calls]
    )
    result.update(input_tokens=usage["input_tokens"], output_tokens=usage["output_tokens"])


def main() -> None:
    for line in sys.stdin:
        call = json.loads(line)
        result: Json = {"chunks": 0, "tool_calls": []}
        try:
            match sys.argv[1]:
                case "anthropic":
                    with_anthropic(call, result)
                case "agents":
                    asyncio.run(with_agents(call, result))
                case "langchain":
                    with_langchain(call, result)
        except Exception as error:  # The three share no narrower class.
            status = getattr(error, "status_code", None)
            result["error"] = {
                "class": type(error).__name__,
                "status": status,
                "message": str(error),
            }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
