// Who used the backends, over all models.

import { h, show } from "./dom.js";
import { amount, bar, count, empty, percent, since, table } from "./parts.js";

const mostRows = 12;

export function showUsage(report) {
  const notes = [
    report.keys.length > mostRows && `${amount(report.keys.length - mostRows)} keys used less. draftgate report lists them all.`,
    report.total.requests_with_estimated_tokens > 0 &&
      `The tokens of ${count(report.total.requests_with_estimated_tokens, "request")} are estimated, as their engine gave no count.`,
    report.load_error && `The history from before the start couldn’t be read: ${report.load_error}`,
  ];
  show("usage-since", `All models · ${since(report)}`);
  show("usage", report.keys.length === 0 ? empty("Each key is listed here after its first request.") : [
    usageTable("Key", report.keys, "no key"),
    report.models.filter((m) => m.name).length > 1 && usageTable("Model", report.models, "no known model"),
    notes.filter(Boolean).map((note) => h("p", "hint", note)),
  ]);
}

function usageTable(title, rows, unnamed) {
  const columns = [[title, "name"], ["Requests", "number"], ["Failed", "number roomy"], ["Tokens in", "number"], ["Tokens out", "number"],
    ["Est. backend time", "number share"]];
  return table(columns, rows.slice(0, mostRows).map((u) => [
    u.name ? h("b", {}, u.name) : h("span", "quiet", unnamed),
    ...[u.requests, u.failed, u.input_tokens, u.output_tokens].map(amount),
    h("span", {}, bar(u.estimated_backend_share), percent(u.estimated_backend_share)),
  ]));
}
