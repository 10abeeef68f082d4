// Fetches the worker's JSON and hands it to the parts of the page.

import { linkTo, picked } from "./address.js";
import { MOST_ALERTS, showAlerts } from "./alerts.js";
import { byId, released, update } from "./dom.js";
import { steer } from "./gestures.js";
import { judge, showHealth } from "./health.js";
import { showLegend } from "./legend.js";
import { StationMap } from "./map.js";
import { Poll, get } from "./poll.js";
import { showRoster } from "./roster.js";
import { MORE, onMore } from "./rows.js";
import { showMatches } from "./search.js";
import { showStation, sourcesOf } from "./station.js";
import { showHeader, showSummary } from "./summary.js";
import { Tiles } from "./tiles.js";
import { pollutant, scale } from "./words.js";

const EVERY_MS = 2000;
export const map = new StationMap(byId("map"));
const beat = new Poll(askWorker, () => EVERY_MS, onBeat);
// A larger network costs the worker more, so it is asked less often.
const data = new Poll(askData, (answer) => EVERY_MS + (answer?.stations.length ?? 0), () => released().then(show));
let [health, role, tiles, mostAlerts] = [{}, null, null, 100];
let opener; // the station that is shown while none is picked
let wantsReveal = false;

async function askWorker() {
  tiles ??= await get("tiles");
  return get("worker");
}

// Fresh figures are due as soon as the worker is back at work.
function onBeat() {
  const before = role;
  role = beat.failed ? null : beat.answer.role;
  if (role === "active" && before !== role) data.now();
  if (tiles?.url && !map.tiles) {
    map.tiles = new Tiles(tiles.url, () => map.redraw());
    update(byId("attribution"), tiles.attribution);
  }
  watch();
}

async function askData() {
  if (role !== "active") throw new Error("the worker is not at work");
  const { now, stuck_seconds: stuck, pollutants } = beat.answer;
  const query = { pollutant: pollutants.includes(picked("pollutant")) ? picked("pollutant") : pollutants[0] };
  // A pick is answered at once, so it does not wait for a large network's stations.
  const kept = wantsReveal && data.answer?.status.pollutant.name === query.pollutant && Date.now() < data.answer.keepUntil;
  const network = kept ? data.answer : await askNetwork(query, Date.parse(now) - 1000 * stuck);
  const asked = picked("station");
  if (!network.stations.some(({ station, time }) => time && station === opener)) {
    opener = mostTelling(network.stations, query.pollutant);
  }
  const id = asked ?? opener;
  return { ...network, asked, station: id === undefined ? null : await get("station", { ...query, id }) };
}

async function askNetwork(query, updatedAt) {
  const [stations, alerts] = await Promise.all([get("stations", query), get("alerts", { ...query, limit: mostAlerts })]);
  const status = await get("status", query); // last, so that it can vouch for the others
  if (status.role !== "active" || !status.held_shards.length) throw new Error(`the worker is ${status.role}`);
  return { status, stations, alerts, updatedAt, keepUntil: Date.now() + EVERY_MS + stations.length };
}

// The estimate of the worst air at a monitor, or else the worst air.
function mostTelling(stations, name) {
  const rank = (station) => (station[name] ?? -1) + 1e4 * (station.estimated && station.state !== "virtual");
  return stations.reduce((best, other) => (rank(other) > rank(best) ? other : best), stations[0])?.station;
}

// It goes by the clock, and not by answers alone, as a hung worker gives none.
function watch() {
  if (document.hidden) return;
  const verdict = judge(beat, data);
  if (verdict.tone === health.tone) showHealth(verdict);
  else show();
}

function show() {
  const { status, stations = [], alerts = { alerts: [], total: 0 }, asked, station } = data.answer ?? {};
  Object.assign(pollutant, status?.pollutant);
  Object.assign(scale, status?.scale);
  showHealth((health = judge(beat, data)));
  const [isKnown, isFresh] = [Boolean(status) && health.tone !== "unknown", health.tone === "fresh"];
  const isPicked = asked === picked("station"); // or else its answer is on the way
  showSummary(isKnown && status, isFresh);
  showAlerts(alerts, stations, isFresh);
  showRoster(stations, status?.stations ?? {}, isKnown);
  showMatches(stations, isKnown);
  if (isPicked || !isKnown) showStation(picked("station") ?? opener, isPicked ? station : null, isKnown ? status : null);
  if (!status) return;
  showHeader(status);
  map.show(stations);
  map.select(isPicked ? station : null, sourcesOf(station));
  showLegend(status, stations.length - map.points.length);
  if (wantsReveal && isPicked) reveal();
}

function reveal() {
  wantsReveal = false;
  map.reveal();
  byId("station").scrollIntoView({ block: "nearest" });
}

function pick(station) {
  if (station === picked("station")) reveal();
  else location.hash = linkTo({ station });
}

steer(map, pick);
onMore(byId("alerts"), () => {
  mostAlerts = Math.min(mostAlerts * MORE, MOST_ALERTS);
  data.now();
});
// A link to the station that is already picked changes no address.
addEventListener("click", (event) => event.target.closest("a.row")?.href === location.href && reveal());
onhashchange = (event) => {
  wantsReveal = picked("station") !== picked("station", new URL(event.oldURL));
  data.now();
};
onresize = show;
wantsReveal = picked("station") !== undefined;
setInterval(watch, 500);
show();
beat.now();
