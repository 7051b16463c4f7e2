"""Make many calls with the OpenAI SDK, from several clients at once.

crowd.go describes the input and output.
"""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai

Json = dict[str, Any]


def chat(client: openai.OpenAI, call: Json) -> Json:
    arguments: Json = {
        "model": call["model"],
        "messages": [{"role": "user", "content": call["prompt"]}],
        "max_tokens": call["max_tokens"],
        "temperature": 0,
    }
    if not call["stream"]:
        choice = client.chat.completions.create(**arguments).choices[0]
        return {"text": choice.message.content, "finish_reason": choice.finish_reason}
    answer: Json = {"text": ""}
    for chunk in client.chat.completions.create(**arguments, stream=True):
        for part in chunk.choices:
            answer["text"] += part.delta.content or ""
            answer["finish_reason"] = part.finish_reason
    return answer


def embed(client: openai.OpenAI, call: Json) -> Json:
    reply = client.embeddings.create(model=call["model"], input=call["prompt"])
    return {"vector": reply.data[0].embedding}


def main() -> None:
    base_url, clients, calls_file = sys.argv[1:]
    own = threading.local()

    def connect() -> None:
        own.client = openai.OpenAI(
            base_url=base_url + "/v1", api_key="unused", max_retries=0, timeout=60
        )

    def ask(call: Json) -> Json:
        try:
            return (embed if call["embed"] else chat)(own.client, call)
        except openai.APIError as error:
            return {"error": f"{type(error).__name__}: {error.message}"}

    calls = json.loads(Path(calls_file).read_bytes())
    with ThreadPoolExecutor(int(clients), initializer=connect) as pool:
        json.dump(list(pool.map(ask, calls)), sys.stdout)


if __name__ == "__main__":
    main()
