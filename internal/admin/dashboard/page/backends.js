// The backends, their slots and the queue.

import { h, show } from "./dom.js";
import { bar, count, host, moment, poolName, state } from "./parts.js";

const tones = { up: "good", unloaded: "idle", loading: "warn", draining: "warn", down: "bad" };

export function showBackends(status, model) {
  show("queue", model.queued > 0 ? state("warn", `${count(model.queued, "request")} queued`) : "Nothing queued");
  show("backends",
    model.pools.map((pool) => {
      const name = () => poolName(model, pool.name);
      if (pool.backends.length === 0) return h("li", {}, h("div", {}, name(), h("small", {}, "no backend")));
      return pool.backends.map((backend) => row(name(), backend, status.health));
    }),
    (status.removed_backends ?? []).map((backend) => row(h("span", "pool", "removed"), backend, status.health)));
}

function row(name, backend, health) {
  const error = health.backend_errors.find((e) => e.backend === backend.id);
  const { slots, in_flight: busy } = backend;
  const tripped = backend.state === "up" && backend.breaker !== "closed";
  const blamed = backend.state === "up" && health.findings.some((f) => f.backend === backend.id && f.state === "failing");
  return h("li", {},
    h("div", {}, name, h("small", {}, [host(backend.url), backend.engine].filter(Boolean).join(" · "))),
    h("div", "slots", slots && bar(busy / slots), h("small", {}, slots ? `${busy} of ${count(slots, "slot")}` : `${busy} running`)),
    tripped ? state("warn", `breaker ${backend.breaker}`) : blamed ? state("bad", "up, failing") : state(tones[backend.state], backend.state),
    notes(backend).map((note) => h("p", "hint", note)),
    error && h("p", "hint error", `Last error, at ${moment(error.time)}: it ${error.text}.`));
}

function notes(b) {
  return [
    b.state !== "up" && b.detail,
    b.fallback && "In fallback: its acceptance has dropped, whatever the category.",
    b.not_drafting && "It should draft, but its replies carry no draft counts.",
    b.same_as && `It drafts just as it does in ${b.same_as}, which gets its requests.`,
    b.in_other_pools > 0 && `${b.in_other_pools} sent through its other pools.`,
    b.slot_limit && `Held to ${b.slot_limit} at a time: with more, its replies came back empty.`,
    b.on_other_replicas > 0 && `${b.on_other_replicas} sent by other replicas.`,
    b.looping_replies + b.empty_replies + b.impossible_replies > 0 &&
      `Odd replies: ${b.looping_replies} looping, ${b.empty_replies} empty, ${b.impossible_replies} with impossible counts.`,
  ].filter(Boolean);
}
