"""Make calls with the OpenAI SDK for Python. sdk.go describes the input and output."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import openai
from openai.types.chat import ChatCompletion

Json = dict[str, Any]


def routing(headers: Mapping[str, str]) -> Json:
    return {name: headers.get(f"x-draftgate-{name}") for name in ("pool", "category", "reason")}


def fill(result: Json, client: openai.OpenAI, call: Json) -> None:
    if call["list_models"]:
        result["models"] = [model.id for model in client.models.list()]
        return

    response = client.chat.completions.with_raw_response.create(
        model=call["model"],
        messages=[{"role": "user", "content": call["prompt"]}],
        max_tokens=call["max_tokens"],
        temperature=0,
        stream=bool(call["stream"]),
        extra_headers=call.get("headers"),
    )
    result.update(routing(response.headers))
    reply = response.parse()
    if isinstance(reply, ChatCompletion):
        result["text"] = reply.choices[0].message.content
        result["finish_reason"] = reply.choices[0].finish_reason
        result["timings"] = getattr(reply, "timings", None)
        return

    with reply as stream:
        for chunk in stream:
            result["text"] += chunk.choices[0].delta.content or ""
            result["finish_reason"] = chunk.choices[0].finish_reason
            result["timings"] = getattr(chunk, "timings", None)
            result["chunks"] += 1
            if result["chunks"] == call["cancel_after"]:
                break


def main() -> None:
    client = openai.OpenAI(api_key="unused", max_retries=0, timeout=60)
    for line in sys.stdin:
        call = json.loads(line)
        result: Json = {"text": "", "chunks": 0}
        try:
            options = {"base_url": call["base_url"] + "/v1", "api_key": call["api_key"] or "unused"}
            fill(result, client.with_options(**options), call)
        except openai.APIError as error:
            result["error"] = {
                "class": type(error).__name__,
                "status": getattr(error, "status_code", None),
                "type": error.type,
                "message": error.message,
            }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
