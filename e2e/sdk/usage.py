"""Use each kind of route with the OpenAI SDK, and print the usage that it saw.

usage.go describes the input and output.
"""

import json
import sys
from collections.abc import Iterator

import openai
from openai.types.chat import ChatCompletionMessageParam


def chats(client: openai.OpenAI, model: str, prompt: str, limit: int) -> Iterator[tuple[int, int]]:
    messages: list[ChatCompletionMessageParam] = [{"role": "user", "content": prompt}]
    create = client.chat.completions.create

    whole = create(model=model, messages=messages, max_tokens=limit, temperature=0).usage
    assert whole
    yield whole.prompt_tokens, whole.completion_tokens

    # This stream has no usage, but it is the same request again.
    for _ in create(model=model, messages=messages, max_tokens=limit, temperature=0, stream=True):
        pass
    yield whole.prompt_tokens, whole.completion_tokens

    for chunk in create(
        model=model,
        messages=messages,
        max_tokens=limit + 1,
        stream=True,
        stream_options={"include_usage": True},
    ):
        if chunk.usage:
            yield chunk.usage.prompt_tokens, chunk.usage.completion_tokens

    completion = client.completions.create(model=model, prompt=prompt, max_tokens=limit).usage
    assert completion
    yield completion.prompt_tokens, completion.completion_tokens

    response = client.responses.create(model=model, input=prompt, max_output_tokens=limit).usage
    assert response
    yield response.input_tokens, response.output_tokens

    for event in client.responses.create(
        model=model, input=prompt, max_output_tokens=limit, stream=True
    ):
        if event.type == "response.completed" and event.response.usage:
            yield event.response.usage.input_tokens, event.response.usage.output_tokens


def embeddings(client: openai.OpenAI, model: str, text: str) -> Iterator[tuple[int, int]]:
    for texts in [text], [text, "Another passage."]:
        yield client.embeddings.create(model=model, input=texts).usage.prompt_tokens, 0


def main() -> None:
    base_url, chat_model, embedding_model, *keys = sys.argv[1:]
    used = []
    for n, key in enumerate(keys, 1):
        client = openai.OpenAI(base_url=base_url + "/v1", api_key=key, max_retries=0, timeout=60)
        client.models.list()  # It is no work for a model, so it must not be counted.
        text = "Tell me a story. " * n
        for model, calls in (
            (chat_model, chats(client, chat_model, text, 10 + 7 * n)),
            (embedding_model, embeddings(client, embedding_model, text)),
        ):
            used += [{"key": key, "model": model, "input": i, "output": o} for i, o in calls]
    json.dump(used, sys.stdout)


if __name__ == "__main__":
    main()
