// The card of the picked station: its newest hour, its chart and its neighbours.

import { drawChart } from "./chart.js";
import { byId, element, update } from "./dom.js";
import { mark, shapeOf } from "./marks.js";
import { label, stationRow, virtualTag } from "./rows.js";
import {
  AVERAGES, amount, basisOf, counted, dotted, intervalOf, moment, originOf, pollutant, scale, title, valueIn, words,
} from "./words.js";

const REMARKS = {
  virtual: "There is no monitor here. Every value is an estimate from the monitors around.",
  awaited: "This station is listed, but has sent no reading of this pollutant.",
  retired: "This station is retired, and is no longer filled.",
};

// The neighbours that had a reading for the newest hour, if that is a fill.
export const sourcesOf = (station) =>
  station?.status === "filled" ? station.neighbours.filter((neighbour) => valueIn(neighbour) !== null) : [];

// `station` is the worker's answer about `id`, if it has given one. There is no `status` while it is unknown.
export function showStation(id, station, status) {
  const missing = status ? id && "This worker has no such station." : "Unknown until the worker answers.";
  const hasValue = station && valueIn(station) !== null;
  update(byId("station-name"), station ? title(station) : (id ?? "No station"));
  update(byId("station-id"), station?.name && `${station.station} `, station && virtualTag(station));
  update(byId("station-value"), ...(hasValue ? value(station) : []));
  update(byId("station-interval"), hasValue && intervalOf(station));
  update(byId("station-band"), ...(station?.time ? band(station) : []));
  update(byId("station-note"), station ? story(station) : missing);
  update(byId("station-remark"), REMARKS[station?.state], station?.state === "virtual" && virtualError(status));
  byId("station-history").hidden = !station?.hours.length;
  drawChart(station?.hours ?? []);
  if (station) showNeighbours(station);
}

function virtualError(status) {
  const { trials, mae } = status?.virtual_accuracy.live ?? {};
  return trials && ` Tried where there are monitors, such estimates were ${amount(mae)}\u00a0${pollutant.unit} off on average.`;
}

function value(station) {
  const unit = element("small", "", `${pollutant.unit} ${pollutant.label}`);
  return [element("span", basisOf(station), basisOf(station)), " ", element("b", "", amount(valueIn(station))), " ", unit];
}

function band(station) {
  if (!station.band) return [mark(shapeOf(station)), "air quality unknown"];
  const average = scale.average !== "hour" && `${station.basis} ${AVERAGES[scale.average]} ${amount(station.average)}`;
  const index = station.index !== null && `index ${station.index}`;
  return [mark(shapeOf(station), station.band), element("span", "", dotted(words(station.band), index, average))];
}

function story(station) {
  const hour = station.hours.find(({ time }) => time === station.time);
  const state = ["silent", "muted", "doubted", "unfilled"].includes(station.state) && station.state;
  const heard = station.last_heard && station.last_heard !== station.time && `last heard ${moment(station.last_heard)}`;
  return dotted(station.time && moment(station.time), hour && originOf(hour), state, heard);
}

function showNeighbours(station) {
  const row = (neighbour) =>
    stationRow(
      neighbour.station,
      neighbour.station,
      label(neighbour),
      element("span", "faint", `${neighbour.km.toFixed(1)} km`),
      element("span", "", valueIn(neighbour) === null ? "no reading" : amount(valueIn(neighbour))),
    );
  const isFill = station.status === "filled";
  const rows = (isFill ? sourcesOf(station) : station.neighbours).map(row);
  const heading = isFill ? `${counted(rows.length, "reading")} behind this fill` : counted(rows.length, "neighbour");
  update(byId("neighbours-title"), rows.length ? `${heading}, in ${pollutant.unit}` : heading);
  update(byId("neighbours"), ...rows);
}
