// The answer at the top: is speculation paying, and where isn't it?

import { backendsOf, usable } from "./assess.js";
import { h, show } from "./dom.js";
import { host, list, percent, speed, state, sum, switchText, times, words } from "./parts.js";

export function showVerdict(status, model, assessment) {
  const switching = status.autopilot.switching?.model === model.name ? status.autopilot.switching : null;
  const { tone, headline, detail } = judge(model, assessment, switching);
  document.title = `${headline} · draftgate`;
  show("verdict",
    h("div", "answer",
      h("h1", { class: tone, "aria-live": "polite" }, headline),
      h("p", {}, detail)),
    figures(model, assessment),
    h("ul", "findings", findings(status, model, assessment, switching).map(([level, label, text]) =>
      h("li", {}, state(level, label), h("span", {}, text)))),
    assessment.rows.length === 0 && h("pre", { tabindex: 0 }, firstRequest(status, model)));
}

const names = (rows) => (rows.length > 3 ? `${rows.length} categories` : list(rows.map((row) => words(row.category))));
const verdict = (tone, headline, detail) => ({ tone, headline, detail });

function judge(model, { rows, gain }, switching) {
  if (!backendsOf(model).some(usable)) {
    if (switching) return verdict("warn", `Switching to ${switching.to}`, "Requests wait in the queue until the backend is ready.");
    if (backendsOf(model).some((backend) => backend.state === "loading")) {
      return verdict("warn", "Loading the model", "A backend will serve as soon as it has loaded.");
    }
    return verdict("bad", "No backend can serve", "The list of backends says what is wrong with each. They rejoin as soon as they answer.");
  }
  if (rows.length === 0) {
    return verdict("idle", "Waiting for the first reply",
      "draftgate learns speed and acceptance from real replies. Send it a request, and this page fills in.");
  }
  const [winners, losers] = [true, false].map((pays) => rows.filter((row) => row.pays === pays));
  if (winners.length + losers.length === 0) return judgeUncompared(rows);
  if (winners.length === 0) return verdict("bad", "Speculation isn’t paying", "Every category measured runs as fast or faster without a draft.");
  const top = winners.reduce((a, b) => (b.gain > a.gain ? b : a));
  const win = `It gains most on ${words(top.category)}: ${speed(top.draft.tokens_per_second)} tok/s on the ${top.draft.pool.name} pool, ` +
    `against ${speed(top.plain)} without a draft.`;
  if (losers.length > 0) {
    const headline = gain > 1 ? `Speculation is paying, except for ${names(losers)}` : `Speculation pays only for ${names(winners)}`;
    return verdict("warn", headline, win);
  }
  return verdict("good", "Speculation is paying", win);
}

function judgeUncompared(rows) {
  if (!rows.some((row) => row.draft)) {
    return verdict("idle", "No speculation to measure", "No pool that drafts is both up and measured.");
  }
  const undeclared = rows.some((row) => row.cells.some(({ pool }) => pool.draft_depth == null && !pool.role));
  const advice = "To measure the gain, the model needs replies from a pool with no draft." +
    (undeclared ? " If it has one, give that pool role: baseline in the config." : "");
  const fallen = rows.filter((row) => row.fallen.length > 0);
  if (fallen.length > 0) return verdict("warn", `Acceptance has dropped for ${names(fallen)}`, advice);
  return verdict("idle", "The gain isn’t known yet", advice);
}

function figures(model, { rows, gain }) {
  const counted = rows.filter((row) => row.draft?.acceptance != null && row.tokens > 0);
  const acceptance = counted.length > 0 ? sum(counted, (row) => row.tokens * row.draft.acceptance) / sum(counted, (row) => row.tokens) : null;
  const backends = backendsOf(model);
  const figure = (label, value) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl", "figures",
    figure("speed-up", gain == null ? "–" : times(gain)),
    figure("drafts accepted", percent(acceptance)),
    figure("backends up", `${backends.filter(usable).length}/${backends.length}`));
}

// findings returns what needs an operator's eye, as [tone, label, text].
function findings({ config, state: shared }, model, { rows }, switching) {
  const out = backendsOf(model).filter((backend) => !usable(backend) && backend.id !== switching?.backend);
  const found = [
    config.error && ["bad", "Config refused", `The one before it is still serving.\n${config.error}`],
    out.length > 0 && ["bad", "Not serving", list(out.map((b) => `${host(b.url)} ${b.state === "up" ? "has an open breaker" : `is ${b.state}`}`))],
    ...backendsOf(model, (backend) => backend.request_depth).map((backend) =>
      ["warn", "Depth", `${host(backend.url)} ${backend.request_depth === "capped" ? "caps" : "ignores"} speculative.n_max in a request, so pools that draft alike there are treated as one.`]),
    ...backendsOf(model, (backend) => backend.fallback).map((backend) =>
      ["bad", "Fallback", `Acceptance on ${host(backend.url)} has dropped${forLong(backend)}, whatever the category.`]),
    ...rows.filter((row) => row.fallen.length > 0).map((row) => ["bad", "Fallback", fallback(row)]),
    switching && ["warn", "Autopilot", `${switchText(switching.backend, switching.to, switching.result)}.`],
    shared?.redis_error && ["warn", "Redis", shared.redis_error],
    config.restart_needed && ["warn", "Restart needed", `to change ${list(config.restart_needed)}`],
    ...(config.warnings ?? []).map((warning) => ["warn", "Config", warning]),
    model.pools.length === 1 && ["warn", "One pool", "There is nothing to fall back to. Add a pool with a shallower draft, or none."],
  ].filter(Boolean);
  // A line in calm times too keeps the page from jumping when trouble starts.
  return found.length > 0 || rows.length === 0 ? found : [["good", "Steady", "No category is in fallback, and every backend is up."]];
}

const forLong = ({ fallback_from_tokens: from }) => (from ? ` for prompts of ${from} tokens or more` : "");

function fallback({ category, fallen, best }) {
  const where = fallen.map((cell) =>
    `${cell.pool.name} (${cell.acceptance == null ? "judged by its speed" : `${percent(cell.acceptance)} accepted`})${forLong(cell)}`);
  const refuge = best && best.state !== "fallback" ? ` Its fastest pool is now ${best.pool.name}.` : "";
  return `Drafts of ${words(category)} are failing on ${list(where)}.${refuge}`;
}

function firstRequest(status, model) {
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const address = status.listen.replace(/^(\[::\]|0\.0\.0\.0)(?=:)/, location.hostname);
  const body = { model: model.name, messages: [{ role: "user", content: "Write a poem." }] };
  return [
    `curl ${quote(`${status.tls ? "https" : "http"}://${address}/v1/chat/completions`)}`,
    status.keys && '-H "Authorization: Bearer $KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quote(JSON.stringify(body))}`,
  ].filter(Boolean).join(" \\\n  ");
}
