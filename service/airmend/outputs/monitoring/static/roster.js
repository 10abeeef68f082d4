// The list of stations by state. It opens on those that are down.

import { byId, element, update } from "./dom.js";
import { mark, shapeOf } from "./marks.js";
import { MORE, label, note, onMore, rest, stationRow } from "./rows.js";
import { count, dotted, intervalOf, isDown, moment, stateOf, valueIn, valueOf } from "./words.js";

const FIRST_ROWS = 100;
const choice = byId("roster-choice");
let [stations, states, isKnown, most] = [[], {}, false, FIRST_ROWS];

export function showRoster(...given) {
  [stations, states, isKnown] = given;
  const groups = { down: (states.silent ?? 0) + (states.unfilled ?? 0), all: stations.length, ...states };
  const option = ([name, number]) =>
    (number || name === choice.value || name === "down") &&
    element("option", { value: name, "data-key": name }, stateOf({ state: name }) + (isKnown ? ` (${count(number)})` : ""));
  update(choice, ...Object.entries(groups).map(option));
  const wanted = { down: isDown, all: () => true }[choice.value] ?? ((station) => station.state === choice.value);
  const listed = stations.filter(wanted).sort((a, b) => (valueIn(b) ?? -Infinity) - (valueIn(a) ?? -Infinity) || 0);
  const none = !listed.length && note(isKnown ? "None." : "Unknown, as there are no recent figures.");
  update(byId("roster"), ...listed.slice(0, most).map(row), none, rest(most, listed.length));
}

function row(station) {
  const heard = isDown(station) && station.last_heard && `last heard ${moment(station.last_heard)}`;
  return stationRow(
    station.station,
    station.station,
    mark(shapeOf(station), station.band),
    label(station),
    element("span", "faint", heard || stateOf(station)),
    element("span", "detail", dotted(valueOf(station), intervalOf(station))),
  );
}

function list(length) {
  most = length;
  showRoster(stations, states, isKnown);
}

choice.onchange = () => {
  list(FIRST_ROWS);
  byId("roster").scrollTop = 0;
};
onMore(byId("roster"), () => list(most * MORE));
// Counts and alerts elsewhere on the page lead here.
addEventListener("click", (event) => {
  const group = event.target.closest("[data-list]")?.dataset.list;
  if (!group) return;
  choice.value = group;
  choice.onchange();
  choice.focus({ preventScroll: true });
  byId("roster-card").scrollIntoView({ block: "nearest" });
});
