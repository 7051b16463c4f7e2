// The box that says where a typed prompt would go.

import { describe, post } from "./api.js";
import { byId, h, show } from "./dom.js";
import { duration, host, poolName, reasons, state, table, words } from "./parts.js";

// startExplain takes a function that returns the model on show.
export function startExplain(currentModel) {
  const form = byId("explain");
  let asked = 0;
  byId("prompt").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [model, turn] = [currentModel(), ++asked];
    const request = { model: model.name, messages: [{ role: "user", content: byId("prompt").value }] };
    const content = await post("explain", {}, request).then(
      (explanation) => explain(model, explanation),
      (error) => h("p", "bad", `No answer: ${describe(error)}`));
    if (turn === asked) show("explanation", content);
  });
}

function explain(model, e) {
  const columns = ["Pool", ["Backend", "roomy quiet"], ["Wait", "number quiet"], ["Prefill", "number roomy quiet"],
    ["Decode", "number roomy quiet"], ["Total", "number"], "Note"];
  return [
    h("p", {}, "It reads as ", h("b", {}, words(e.category)), ", and would go to ", h("b", {}, e.pool),
      `: ${reasons[e.reason] ?? e.reason}. About ${e.output_tokens} tokens are expected.`),
    h("div", "scroll", table(columns, e.candidates.map((c) => [
      poolName(model, c.pool), host(c.backend),
      [c.wait_ms, c.prefill_ms, c.decode_ms, c.predicted_ms].map(duration),
      h("span", "notes", c.chosen && state("good", "chosen"), c.fallback && state("bad", "fallback"),
        c.overhead_ms > 0 && h("small", {}, `${duration(c.overhead_ms)} of overhead`),
        c.warm && h("small", {}, "cached"), !c.measured && h("small", {}, "a guess")),
    ].flat()))),
    e.excluded.map((x) => h("p", "hint", `Not ${host(x.backend)} in ${x.pool}: ${x.why}.`)),
  ];
}
