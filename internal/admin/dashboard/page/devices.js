// What each device has loaded, over all models.

import { byId, h, show } from "./dom.js";
import { count, duration, host, state } from "./parts.js";

const states = {
  up: ["good", "loaded"], unloaded: ["idle", "not loaded"], loading: ["warn", "loading"], draining: ["warn", "unloading"], down: ["bad", "down"],
};

export function showDevices({ devices = [] }) {
  byId("devices-card").hidden = devices.length === 0;
  show("devices", devices.map((device) => h("section", "device",
    h("h3", {}, host(device.name), " ", h("small", {}, occupancy(device))),
    h("ul", "rows", device.models.map(row)))));
}

function occupancy({ models, max_loaded: most }) {
  const loaded = models.filter((m) => m.state === "up" || m.state === "draining").length;
  return most > 0 ? `${loaded} loaded, of at most ${most}` : `${loaded} loaded`;
}

function row(m) {
  const loads = m.loads > 0 && `${count(m.loads, "load")}${m.load_s > 0 ? ` of ${duration(1000 * m.load_s)}` : ""}`;
  return h("li", {},
    h("div", {}, h("span", "pool", m.model), h("small", {}, [m.pool, loads].filter(Boolean).join(" · "))),
    h("small", {}, m.waiting > 0 && `${m.waiting} waiting`),
    state(...states[m.state]),
    m.error && h("p", "hint error", `Its last load failed: ${m.error}`));
}
