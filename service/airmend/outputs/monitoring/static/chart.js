// A station's last days: readings as a line, fills as dots in their intervals.

import { placeCursor } from "./cursor.js";
import { byId, element, shape, update } from "./dom.js";
import { toneOf } from "./marks.js";
import { HOUR_MS, amount, clock, day, pollutant, roundStep, scale, valueIn, wasHelped } from "./words.js";

const MARGIN = { left: 38, top: 8, bottom: 22 };
const KEYS = {
  reading: "reading",
  doubted: "doubted reading",
  live: "live fill",
  daily: "revised fill",
  helped: "helped by other instruments",
  interval: "90% interval",
};

// Runs of consecutive hours that pass a test.
function runs(hours, wanted) {
  const found = [];
  for (const hour of hours.filter(wanted)) {
    if (hour.ms - found.at(-1)?.at(-1).ms <= 1.5 * HOUR_MS) found.at(-1).push(hour);
    else found.push([hour]);
  }
  return found;
}

export function drawChart(records) {
  const svg = byId("chart");
  if (!records.length || svg.clientWidth <= MARGIN.left) return placeCursor([]);
  const hours = records.map((record) => ({ ...record, ms: Date.parse(record.time) }));
  const [width, floor] = [svg.clientWidth, svg.clientHeight - MARGIN.bottom];
  const last = hours.at(-1).ms + HOUR_MS;
  const first = Math.min(hours[0].ms - HOUR_MS, last - 24 * HOUR_MS);
  const highest = Math.max(10 ** (2 - pollutant.decimals), ...hours.map((hour) => Math.max(valueIn(hour), hour.upper)));
  const step = roundStep(highest / 5);
  const top = Math.ceil(highest / step) * step;
  const x = (ms) => MARGIN.left + ((ms - first) / (last - first)) * (width - MARGIN.left);
  const y = (value) => floor - (Math.max(0, Math.min(value, top)) / top) * (floor - MARGIN.top);
  const plot = { width, floor, first, step, top, x, y };
  update(byId("plot"), ...axes(plot), ...series(hours, plot));
  const key = ([name, meaning]) =>
    svg.querySelector(`.${name}`) && element("span", "", element("i", `key ${name}`), meaning);
  update(byId("keys"), ...Object.entries(KEYS).map(key), element("span", "", "times in UTC"));
  placeCursor(hours.map((hour) => ({ ...hour, x: x(hour.ms), y: y(valueIn(hour)) })));
}

function* axes({ width, floor, first, step, top, x, y }) {
  for (const [index, band] of scale.bands.entries()) {
    const [low, high] = [y(scale.bounds[index - 1] ?? 0), y(scale.bounds[index] ?? top)];
    const stripe = { x: MARGIN.left, y: high, height: low - high, class: toneOf(band) };
    yield shape("rect", { ...stripe, width: width - MARGIN.left, opacity: 0.06 });
    yield shape("rect", { ...stripe, width: 3 });
  }
  for (let value = 0; value < top + step / 2; value += step) {
    yield shape("line", { x1: MARGIN.left + 3, x2: width, y1: y(value), y2: y(value) });
    yield shape("text", { x: MARGIN.left - 7, y: y(value) + 4, "text-anchor": "end" }, `${+amount(value)}`);
  }
  const every = ([6, 12, 24, 48].find((span) => x(first + span * HOUR_MS) - x(first) > 55) ?? 96) * HOUR_MS;
  for (let ms = Math.ceil(first / every) * every; x(ms) < width - 14; ms += every) {
    yield shape("line", { x1: x(ms), x2: x(ms), y1: MARGIN.top, y2: floor + 4 });
    yield shape("text", { x: x(ms), y: floor + 17, "text-anchor": "middle" }, ms % (24 * HOUR_MS) ? clock(ms) : day(ms));
  }
}

function* series(hours, { first, x, y }) {
  const line = (run) => `M${run.map((hour) => `${x(hour.ms)},${y(valueIn(hour))}`).join("L")}h0`;
  const edge = (run, side) =>
    [[run[0], -0.5], ...run.map((hour) => [hour, 0]), [run.at(-1), 0.5]].map(
      ([hour, shift]) => `${x(hour.ms + shift * HOUR_MS)},${y(hour[side])}`,
    );
  const ribbon = (run) => `M${[...edge(run, "upper"), ...edge(run, "lower").reverse()].join("L")}Z`;
  const path = (name, draw, wanted) =>
    hours.some(wanted) && shape("path", { class: name, d: runs(hours, wanted).map(draw).join("") });
  yield path("interval", ribbon, (hour) => hour.lower !== null);
  yield path("bridge", line, (hour) => valueIn(hour) !== null);
  yield path("reading", line, (hour) => hour.status === "observed");
  const r = Math.max(1.3, Math.min(2.6, (x(first + HOUR_MS) - x(first)) * 0.42));
  for (const hour of hours) {
    const dot = (name, radius) => shape("circle", { cx: x(hour.ms), cy: y(valueIn(hour)), r: radius, class: name });
    if (hour.status === "filled") yield dot(hour.stage + (wasHelped(hour) ? " helped" : ""), r);
    if (hour.status === "observed" && hour.flags.length) yield dot("doubted", 3);
  }
}
