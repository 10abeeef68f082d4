// The search box, which finds stations by id or name.

import { byId, update } from "./dom.js";
import { mark, shapeOf } from "./marks.js";
import { MORE, label, note, onMore, rest, stationRow } from "./rows.js";
import { title } from "./words.js";

const FIRST_ROWS = 8;
const [input, matches] = [document.querySelector("#search input"), byId("matches")];
let [stations, isKnown, most] = [[], false, FIRST_ROWS];

// Neither case nor accents matter.
const plain = (text) => text.normalize("NFD").replace(/\p{Diacritic}/gu, "").toLowerCase();

export function showMatches(...given) {
  [stations, isKnown] = given;
  const text = plain(input.value.trim());
  if (!text) return update(matches);
  const found = stations.filter(({ station, name }) => plain(`${station}\n${name ?? ""}`).includes(text));
  const distance = (station) => (plain(station.station) === text ? 0 : title(station).length);
  found.sort((a, b) => distance(a) - distance(b));
  const row = (each) => stationRow(each.station, each.station, mark(shapeOf(each), each.band), label(each));
  const none = !found.length && note(isKnown ? "No station matches." : "The stations are not known now.");
  update(matches, ...found.slice(0, most).map(row), none, rest(most, found.length));
}

function search(text, length = FIRST_ROWS) {
  [input.value, most] = [text, length];
  showMatches(stations, isKnown);
}

input.oninput = () => showMatches(stations, isKnown);
onMore(matches, () => search(input.value, most * MORE));
// After the link has been followed.
matches.addEventListener("click", (event) => event.target.closest("a") && setTimeout(search, 0, ""));
byId("search").onkeydown = (event) => {
  const stops = [input, ...matches.querySelectorAll("a, button")];
  const at = stops.indexOf(event.target);
  if (event.key === "ArrowDown") stops[at + 1]?.focus();
  else if (event.key === "ArrowUp") stops[at - 1]?.focus();
  else if (event.key === "Enter" && at === 0) stops[1]?.click();
  else if (event.key === "Escape") input.focus(), search("");
  else return;
  event.preventDefault();
};
