// Fetches the worker's JSON and lays it out.

import { describe, drawChart } from "./chart.js";
import { StationMap } from "./map.js";
import {
  amount, bandColour, byId, clock, count, counted, element, mark, moment, percent, pollutant, valueIn, words,
} from "./show.js";

const AVERAGES = { nowcast: "NowCast", hour: "the hour", "24h": "24 h mean" };
const DOUBTS = ["unconfirmed", "miscalibrated", "stuck"];
export const map = new StationMap(byId("map"), pick);
let [status, stations, detail] = [null, [], null];

async function get(path) {
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(30e3) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

const picked = () => new URLSearchParams(location.hash.slice(1)).get("station");

function pick(station) {
  location.hash = new URLSearchParams({ station });
}

function stationButton(station, ...children) {
  return Object.assign(element("button", "row", ...children), { onclick: () => station !== null && pick(station) });
}

function figure(title, value, unit, note) {
  const number = element("div", "", element("b", "", value), element("small", "", unit));
  return element("div", "card figure", element("div", "", title), number, element("div", "faint", note));
}

function showStatus() {
  const { closed_hour: closed, stations: states, open_alerts: open, scale } = status;
  const score = status.accuracy?.live ?? { trials: 0 };
  const total = (counts) => Object.values(counts).reduce((sum, number) => sum + number, 0);
  const listed = (counts) =>
    Object.entries(counts)
      .filter(([name, number]) => number && name !== "reporting" && name !== "retired")
      .map(([name, number]) => `${count(number)} ${words(name)}`)
      .join(" · ");
  const paused = closed && !status.alerting && "paused: the feed is not up to date";
  const alertsNote = [listed(open), paused].filter(Boolean).join(" · ") || "all quiet";
  Object.assign(byId("role"), { textContent: status.role, className: `pill ${status.role}` });
  const shards = status.shards > 1 && `shard ${status.held_shards.join(", ") || "none"} of ${status.shards}`;
  byId("about").textContent = [`version ${status.version}`, status.model, shards].filter(Boolean).join(" · ");
  byId("figures").replaceChildren(
    figure("Last closed hour", closed ? clock(closed) : "–", "UTC", closed?.slice(0, 10) ?? "no hour has closed"),
    figure("Stations reporting", count(states.reporting), `of ${count(total(states) - states.retired)}`, listed(states)),
    figure("Open alerts", count(total(open)), "", alertsNote),
    figure(
      "Error of live fills",
      amount(score.mae),
      pollutant.unit,
      score.trials ? `last value ${amount(score.last_value_mae)} · bias ${amount(score.bias)}` : "not scored yet",
    ),
    figure("Inside the 90% interval", percent(score.coverage), "", `of ${count(score.trials)} readings hidden to check`),
  );
  const short = (name) => words(name).replace("unhealthy for ", "");
  const band = (name) =>
    element("span", "", mark("", bandColour(scale, name)), short(name), element("b", "", count(status.bands[name] ?? 0)));
  byId("bands").replaceChildren(...(scale?.bands.map(band) ?? []));
  byId("average").textContent = scale ? `coloured by ${AVERAGES[scale.average]}` : "";
}

// Hidden until there is something to say.
function showRestatements(work) {
  const pending = [
    work.pending_readings && counted(work.pending_readings, "old reading"),
    work.pending_spans && `${counted(work.pending_spans, "span")} of hours`,
  ].filter(Boolean);
  const published = () => `${counted(work.records, "record")} and ${counted(work.daily_means, "daily mean")}`;
  const lines = [
    ["", pending.length && `Pending: ${pending.join(" and ")}`],
    ["", work.waiting_for && `Held up: ${work.waiting_for}`],
    ["", (work.passes || work.records) && `Restated ${published()} in ${counted(work.passes, "pass", "passes")}`],
    ["faint", work.finished_at && `Last finished ${moment(work.finished_at)} UTC`],
    ["bad", work.not_done && `${counted(work.not_done, "hour")} not restated: the history has expired`],
    ["bad", work.failures && `${counted(work.failures, "pass", "passes")} failed: see the log`],
  ].filter(([, text]) => text);
  byId("restatements").hidden = !lines.length;
  byId("restatements").replaceChildren(element("h3", "", "Restatements"), ...lines.map((line) => element("span", ...line)));
}

function showAlerts({ alerts = [], total }) {
  const row = (alert) =>
    stationButton(
      alert.station,
      mark(DOUBTS.includes(alert.kind) ? "doubted" : alert.basis === "estimated" ? "filled" : "", bandColour(status.scale, alert.band)),
      element("span", "name", alert.station ?? "Network"),
      element("span", "faint", alert.summary),
      element("time", "", `since ${moment(alert.since)}`),
    );
  byId("alerts-title").textContent = `Open alerts${total > alerts.length ? `, ${alerts.length} of ${count(total)}` : ""}`;
  byId("alerts").replaceChildren(...(total ? alerts.map(row) : [element("p", "faint", "None.")]));
}

function showStation() {
  const hour = detail?.hours.at(-1);
  const filled = hour?.status === "filled";
  const neighbours = detail?.neighbours ?? [];
  const note = hour ? [`${moment(hour.time)} UTC`, describe(hour)[0], filled && `${hour.gap_hours} h into a gap`] : [];
  if (detail && !["reporting", "filled"].includes(detail.state)) note.push(detail.state);
  if (hour?.status === "observed") note.push(...hour.flags.map(words));
  if (!detail && picked()) note.push("This worker has no such station.");
  byId("station-name").textContent = detail?.station ?? picked() ?? "No station yet";
  byId("station-note").textContent = note.filter(Boolean).join(" · ");
  const band = detail?.band ? [mark(detail.state, bandColour(status.scale, detail.band)), words(detail.band)] : [];
  if (hour && !detail.band) band.push(mark("doubted", bandColour(status.scale, null)), "air quality unknown");
  const spread = pollutant.unit + (hour?.upper ? ` (${amount(hour.lower)} to ${amount(hour.upper)})` : "");
  const value = hour ? [element("b", "", amount(valueIn(hour))), element("small", "", spread)] : [];
  byId("station-band").replaceChildren(...band);
  byId("station-value").replaceChildren(...value);
  drawChart(byId("chart"), detail?.hours ?? [], status.scale);
  const row = (neighbour) =>
    stationButton(
      neighbour.station,
      element("span", "name", neighbour.station),
      element("span", "faint", `${neighbour.km.toFixed(1)} km`),
      valueIn(neighbour) === null ? "no reading" : amount(valueIn(neighbour)),
    );
  const present = neighbours.filter((neighbour) => valueIn(neighbour) !== null);
  const listed = filled ? present : neighbours;
  byId("neighbours-title").textContent = filled ? "Neighbours behind this fill" : "Neighbours";
  byId("neighbours").replaceChildren(...(listed.length ? listed.map(row) : [element("p", "faint", "None.")]));
  map.select(detail ?? { latitude: null }, filled ? present : []);
}

// With none picked, the most telling station: the estimate of the worst air, or else the worst air.
function mostTelling() {
  const rank = (station) => (valueIn(station) ?? -1) + 1e4 * station.estimated;
  return stations.reduce((best, other) => (rank(other) > rank(best) ? other : best), stations[0])?.station;
}

async function loadStation() {
  const asked = picked();
  const id = asked ?? detail?.station ?? mostTelling();
  const loaded = id === undefined ? null : await get(`station?${new URLSearchParams({ id })}`);
  if (asked !== picked()) return; // another was picked meanwhile
  detail = loaded;
  showStation();
}

async function refresh() {
  try {
    if (document.hidden && status) return;
    let alerts;
    [status, stations, alerts] = await Promise.all([get("status"), get("stations"), get("alerts")]);
    if (!status.scale) [stations, alerts] = [[], { total: 0 }]; // it holds no shard, or got one between the answers
    Object.assign(pollutant, status.pollutant);
    showStatus();
    showRestatements(status.restatements ?? {});
    showAlerts(alerts);
    map.show(stations, status.scale);
    const unplaced = stations.length - map.points.length;
    const idle = status.role === "standby" ? "This worker stands by, so it has no stations." : "No stations yet.";
    byId("map-note").textContent = stations.length ? (unplaced ? `${count(unplaced)} with no position` : "") : idle;
    await loadStation();
  } catch (error) {
    Object.assign(byId("role"), { textContent: "not answering: what you see is old", className: "pill unreachable" });
    console.warn(error);
  } finally {
    setTimeout(refresh, 2000 + stations.length); // a larger network costs the worker more, so it is asked less often
  }
}

const search = document.querySelector("#search input");
search.oninput = () => {
  const text = search.value.trim().toLowerCase();
  const matches = text ? stations.filter(({ station }) => station.toLowerCase().includes(text)) : [];
  matches.sort((a, b) => a.station.length - b.station.length);
  byId("matches").replaceChildren(...matches.slice(0, 8).map(({ station }) => stationButton(station, station)));
};
search.addEventListener("keydown", (event) => event.key === "Enter" && byId("matches").firstChild?.click());
byId("matches").onclick = () => {
  search.value = "";
  search.oninput();
};
byId("zoom-in").onclick = () => map.zoom(1.6);
byId("zoom-out").onclick = () => map.zoom(1 / 1.6);
byId("zoom-all").onclick = () => map.showAll();
onhashchange = () => loadStation().then(() => detail && map.reveal(detail));
onresize = () => status && showStation();
refresh();
