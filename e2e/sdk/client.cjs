// Makes calls with the OpenAI SDK for Node. sdk.go describes the input and output.
// It is CommonJS because `import` ignores NODE_PATH, which locates the SDK.
"use strict";

const readline = require("node:readline");
const { OpenAI } = require("openai");

async function fill(result, client, call) {
  if (call.list_models) {
    result.models = [];
    for await (const model of client.models.list()) result.models.push(model.id);
    return;
  }

  const body = {
    model: call.model,
    messages: [{ role: "user", content: call.prompt }],
    max_tokens: call.max_tokens,
    temperature: 0,
    stream: call.stream,
  };
  const { data, response } = await client.chat.completions
    .create(body, { headers: call.headers })
    .withResponse();
  for (const name of ["pool", "category", "reason"]) {
    result[name] = response.headers.get(`x-draftgate-${name}`);
  }
  if (!call.stream) {
    result.text = data.choices[0].message.content;
    result.finish_reason = data.choices[0].finish_reason;
    result.timings = data.timings;
    return;
  }

  for await (const chunk of data) {
    result.text += chunk.choices[0].delta.content ?? "";
    result.finish_reason = chunk.choices[0].finish_reason;
    result.timings = chunk.timings;
    if (++result.chunks === call.cancel_after) break; // leaving the loop aborts the request
  }
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const call = JSON.parse(line);
    const client = new OpenAI({
      baseURL: `${call.base_url}/v1`,
      apiKey: call.api_key || "unused",
      maxRetries: 0,
      timeout: 60_000,
    });
    const result = { text: "", chunks: 0 };
    try {
      await fill(result, client, call);
    } catch (error) {
      const { status, type, message } = error;
      result.error = { class: error.constructor.name, status, type, message };
    }
    console.log(JSON.stringify(result));
  }
}

main();
