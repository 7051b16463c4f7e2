// Works out from a model's status where speculation pays.

import { sum } from "./parts.js";

// A smaller gain than this is within the noise of the estimates.
const worthwhile = 1.02;

const drafts = (pool) => pool.draft_depth !== 0 && pool.role !== "baseline";
const fastest = (cells) => cells.reduce((best, c) => (c.tokens_per_second > (best?.tokens_per_second ?? 0) ? c : best), null);

// An unloaded backend is loaded for the next request.
export const usable = (backend) => (backend.state === "up" && backend.breaker !== "open") || backend.state === "unloaded";
export const speedOnly = (cell) => drafts(cell.pool) && cell.acceptance == null;
// Pools may share a backend, which counts once.
export const backendsOf = (model, which = () => true) =>
  [...new Map(model.pools.flatMap((pool) => pool.backends).filter(which).map((backend) => [backend.id, backend])).values()];

// assess returns a row for each category, and the gain over no draft across them.
// A gain is null unless a pool without a draft has been measured.
export function assess(model) {
  const cells = model.pools.flatMap((pool) => pool.categories.map((cell) => ({ ...cell, pool })));
  // Without a draft, a step yields one token whatever the text.
  const plainSpeed = Math.max(0, ...model.pools.filter((p) => !drafts(p) && p.step_ms).map((p) => 1000 / p.step_ms));
  const names = [...new Set(cells.map((cell) => cell.category))].sort();
  const rows = names.map((name) => assessRow(name, cells.filter((cell) => cell.category === name), plainSpeed));
  const compared = rows.filter((row) => row.gain != null && row.best);
  const took = sum(compared, (row) => row.tokens / row.best.tokens_per_second);
  return { rows, gain: took > 0 ? sum(compared, (row) => row.tokens / row.plain) / took : null };
}

function assessRow(category, cells, plainSpeed) {
  const serving = cells.filter((cell) => cell.pool.backends.some(usable));
  const drafting = serving.filter((cell) => drafts(cell.pool));
  const sound = (among) => fastest(among.filter((cell) => cell.state !== "fallback")) ?? fastest(among);
  const plain = fastest(cells.filter((cell) => !drafts(cell.pool)))?.tokens_per_second ?? plainSpeed;
  const draft = sound(drafting);
  const gain = draft && plain ? draft.tokens_per_second / plain : null;
  return {
    category, cells, plain, draft, gain,
    best: sound(serving),
    pays: gain == null ? null : gain >= worthwhile,
    // A pool that the autopilot has emptied can't recover, and slows nobody.
    fallen: cells.filter((cell) => cell.state === "fallback" && cell.pool.backends.length > 0),
    tokens: sum(cells, (cell) => cell.output_tokens),
  };
}
