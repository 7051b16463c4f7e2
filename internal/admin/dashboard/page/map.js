// The map of speed and acceptance, with a row for each category and a column for each pool.

import { leastReplies, speedOnly, usable } from "./assess.js";
import { h, show } from "./dom.js";
import { bar, choice, depth, empty, percent, poolName, speed, state, times, words } from "./parts.js";

export function showMap(model, { rows, reference }, chosen) {
  const top = Math.max(...rows.flatMap((row) => row.cells.map((cell) => cell.tokens_per_second ?? 0)));
  show("map", rows.length === 0 ? empty("Each category gets a row with its first reply.") : h("table", "map",
    h("thead", {}, h("tr", {}, h("td"),
      model.pools.map((pool) => h("th", { scope: "col" }, poolName(model, pool.name), h("small", {}, subtitle(pool)))))),
    h("tbody", {}, rows.map((row) => h("tr", {},
      h("th", { scope: "row" }, choice("category", row.category, chosen, words(row.category),
        row.gain != null && h("small", { class: row.outcome === "loses" ? "state warn" : "", title: `Its best draft’s speed, over that of ${reference.name}` }, times(row.gain)))),
      model.pools.map((pool) => tile(row, row.cells.find((cell) => cell.pool === pool), top)))))));
}

const serves = (pool) => pool.backends.some(usable);

function subtitle(pool) {
  if (pool.backends.length === 0) return "no backend";
  return serves(pool) ? depth(pool) : state("bad", "not serving");
}

function tile(row, cell, top) {
  if (!cell) return h("td", "untried", h("small", {}, "not tried"));
  const stranded = row.stranded && cell === row.best;
  const fallen = stranded || row.fallen.includes(cell);
  const best = !fallen && cell === row.best && row.cells.length > 1 && cell.samples >= leastReplies;
  const slower = !fallen && cell === row.draft && row.outcome === "loses";
  const title = `Replies: ${cell.samples}` + (cell.break_even == null ? "" : `. Break-even: ${percent(cell.break_even)}`);
  return h("td", { class: !serves(cell.pool) ? "out" : fallen ? "fallen" : slower ? "slower" : best ? "best" : "", title },
    h("div", "rate", h("b", {}, speed(cell.tokens_per_second)), h("small", {}, " tok/s")),
    bar((cell.tokens_per_second ?? 0) / (top || 1)),
    h("small", {}, acceptance(cell)),
    h("div", "flag", fallen && state("bad", stranded ? "failing" : "fallback"), best && !slower && state("good", "fastest"), slower && state("warn", "slower")));
}

function acceptance(cell) {
  if (speedOnly(cell)) return "speed only";
  return cell.acceptance == null ? "no drafts" : [percent(cell.acceptance), h("span", "roomy", " accepted")];
}
