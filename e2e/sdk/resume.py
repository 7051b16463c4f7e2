"""Read greedy streams with the OpenAI SDK, and say when each reaches a given chunk.

resume_test.go describes the input and output.
"""

import json
import sys
from typing import Any

import openai

Json = dict[str, Any]


def read(client: openai.OpenAI, call: Json) -> Json:
    result: Json = {"text": "", "roles": 0}
    names = set()
    stream = client.chat.completions.create(
        model="m",
        messages=[{"role": "user", "content": call["prompt"]}],
        max_tokens=call["max_tokens"],
        temperature=0,
        stream=True,
        stream_options={"include_usage": True},
        # A cached prompt is computed in other batches, which can itself change the text.
        extra_body={"cache_prompt": False},
    )
    with stream:
        for count, chunk in enumerate(stream, 1):
            if count == call["signal_at"]:
                print(json.dumps({"pool": stream.response.headers["x-draftgate-pool"]}), flush=True)
            names.add((chunk.id, chunk.model))
            for choice in chunk.choices:
                result["text"] += choice.delta.content or ""
                result["roles"] += choice.delta.role is not None
                result["finish"] = choice.finish_reason
            if chunk.usage:
                result["input"] = chunk.usage.prompt_tokens
                result["output"] = chunk.usage.completion_tokens
    return result | {"names": len(names)}


def main() -> None:
    client = openai.OpenAI(
        base_url=sys.argv[1] + "/v1", api_key="unused", max_retries=0, timeout=60
    )
    for line in sys.stdin:
        try:
            result = read(client, json.loads(line))
        except openai.APIError as error:
            result = {"error": error.message}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
