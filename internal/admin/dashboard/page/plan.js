// The autopilot's advice, and its latest switches.

import { h, show } from "./dom.js";
import { depth, empty, moment, poolName, switchText, table } from "./parts.js";

export function showPlan({ autopilot }, model) {
  const plan = autopilot.plans?.find((p) => p.model === model.name);
  const switches = [autopilot.switching, ...(autopilot.switches ?? [])].filter((s) => s?.model === model.name).slice(0, 3);
  show("mode", `Autopilot: ${autopilot.mode}`, autopilot.mode === "switch" && !autopilot.decides && ", but not by this replica");
  show("plan",
    plan?.advice ? advice(model, plan.advice) : empty(autopilot.mode === "off"
      ? "Set autopilot.mode to advise for a plan."
      : "The next plan will say which mix of profiles is fastest, if there have been a few replies."),
    (plan?.barred ?? []).map((text) => h("p", "hint", text)),
    switches.map((s) => h("p", "hint", h("time", {}, moment(s.time)), " ", h("b", {}, switchText(s.backend, s.to, s.result)), `: ${s.error ?? s.reason}.`)));
}

function advice(model, { summary, profiles }) {
  return [
    h("p", "advice", summary),
    h("div", "scroll", table(
      ["Profile", ["Draft", "quiet"], ["Step", "number roomy quiet"], ["Today", "number"], ["Planned", "number"]],
      profiles.map((p) => [
        [poolName(model, p.name), p.predicted && h("small", {}, "predicted")],
        depth(p), `${p.step_ms.toFixed(1)} ms`, p.today, h(p.planned === p.today ? "span" : "b", {}, p.planned),
      ]))),
  ];
}
