// The list of open alerts, in the worker's order: the worst first.

import { byId, element, update } from "./dom.js";
import { mark } from "./marks.js";
import { label, note, rest, stationRow } from "./rows.js";
import { moment } from "./words.js";

export const MOST_ALERTS = 10_000; // that the API gives
const SHAPES = { outage: "down", silent: "down", unconfirmed: "doubted", miscalibrated: "doubted", stuck: "doubted" };

export function showAlerts({ alerts, total }, stations, isFresh) {
  const alerting = new Set(alerts.map((alert) => alert.station));
  const known = new Map(stations.filter(({ station }) => alerting.has(station)).map((each) => [each.station, each]));
  const rows = alerts.map((alert) => row(alert, known.get(alert.station) ?? alert));
  const none = !total && note(isFresh ? "None." : "Unknown, as there are no recent figures.");
  update(byId("alerts"), ...rows, none, rest(alerts.length, total, alerts.length < MOST_ALERTS));
}

function row(alert, station) {
  const shape = SHAPES[alert.kind] ?? (station.state === "virtual" ? "virtual" : (alert.basis ?? "idle"));
  const parts = [
    mark(shape, alert.band),
    alert.station === null ? element("span", "name", "Network") : label(station),
    element("time", "faint", `since ${moment(alert.since)}`),
    element("span", "detail", alert.summary),
  ];
  if (alert.station !== null) return stationRow(alert.station, alert.id, ...parts);
  parts.at(-1).append(" ", element("span", "link", "List all that are down"));
  return element("button", { class: "row", "data-key": alert.id, "data-list": "down" }, ...parts);
}
