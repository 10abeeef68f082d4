// A station's last days: readings as a line, fills as dots in their intervals.

import { amount, bandColour, clock, day, hideTip, moment, pollutant, roundStep, showTip, valueIn, withUnit, words } from "./show.js";

const HOUR_MS = 3600e3;
const MARGIN = { left: 34, top: 8, bottom: 22 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Runs of consecutive hours that pass a test.
function runs(hours, wanted) {
  const found = [];
  for (const hour of hours.filter(wanted)) {
    if (hour.ms - found.at(-1)?.at(-1).ms <= 1.5 * HOUR_MS) found.at(-1).push(hour);
    else found.push([hour]);
  }
  return found;
}

export function describe(hour) {
  if (hour.status !== "filled") return [hour.status === "observed" ? "measured" : "unfilled"];
  return [
    `${hour.stage === "live" ? "estimated live" : "corrected"} by ${hour.method}`,
    hour.lower !== null && `90% between ${amount(hour.lower)} and ${amount(hour.upper)}`,
  ].filter(Boolean);
}

export function drawChart(svg, records, scale) {
  svg.replaceChildren();
  svg.onpointermove = null;
  if (!records.length) return;
  const hours = records.map((record) => ({ ...record, ms: Date.parse(record.time) }));
  const [width, floor] = [svg.clientWidth, svg.clientHeight - MARGIN.bottom];
  const last = hours.at(-1).ms + HOUR_MS;
  const first = Math.min(hours[0].ms - HOUR_MS, last - 24 * HOUR_MS);
  const highest = Math.max(10 ** (2 - pollutant.decimals), ...hours.map((hour) => Math.max(valueIn(hour), hour.upper)));
  const step = roundStep(highest / 5);
  const top = Math.ceil(highest / step) * step;
  const x = (ms) => MARGIN.left + ((ms - first) / (last - first)) * (width - MARGIN.left);
  const y = (value) => floor - (Math.max(0, Math.min(value, top)) / top) * (floor - MARGIN.top);
  const add = (...parts) => svg.appendChild(shape(...parts));

  scale.bands.forEach((band, index) => {
    const [low, high] = [y(scale.bounds[index - 1] ?? 0), y(scale.bounds[index] ?? top)];
    const stripe = { x: MARGIN.left, y: high, height: low - high, fill: bandColour(scale, band) };
    add("rect", { ...stripe, width: width - MARGIN.left, opacity: 0.06 });
    add("rect", { ...stripe, width: 3 });
  });
  for (let value = 0; value <= top; value += step) {
    add("line", { x1: MARGIN.left + 3, x2: width, y1: y(value), y2: y(value) });
    add("text", { x: MARGIN.left - 7, y: y(value) + 4, "text-anchor": "end" }, +amount(value));
  }
  const every = [6, 12, 24, 48, 96].find((span) => x(first + span * HOUR_MS) - x(first) > 55) * HOUR_MS;
  for (let ms = Math.ceil(first / every) * every; x(ms) < width - 14; ms += every) {
    add("line", { x1: x(ms), x2: x(ms), y1: MARGIN.top, y2: floor + 4 });
    add("text", { x: x(ms), y: floor + 17, "text-anchor": "middle" }, ms % (24 * HOUR_MS) ? clock(ms) : day(ms));
  }

  const line = (run) => `M${run.map((hour) => `${x(hour.ms)},${y(valueIn(hour))}`).join("L")}h0`;
  const edge = (run, side) =>
    [[run[0], -0.5], ...run.map((hour) => [hour, 0]), [run.at(-1), 0.5]].map(
      ([hour, shift]) => `${x(hour.ms + shift * HOUR_MS)},${y(hour[side])}`,
    );
  const ribbon = (run) => `M${[...edge(run, "upper"), ...edge(run, "lower").reverse()].join("L")}Z`;
  const path = (name, draw, wanted) => add("path", { class: name, d: runs(hours, wanted).map(draw).join("") });
  path("interval", ribbon, (hour) => hour.lower !== null);
  path("bridge", line, (hour) => valueIn(hour) !== null);
  path("reading", line, (hour) => hour.status === "observed");
  const r = Math.max(1.3, Math.min(2.6, (x(first + HOUR_MS) - x(first)) * 0.42));
  for (const hour of hours) {
    const centre = { cx: x(hour.ms), cy: y(valueIn(hour)) };
    if (hour.status === "filled") add("circle", { ...centre, r, class: hour.stage });
    if (hour.status === "observed" && hour.flags.length) add("circle", { ...centre, r: 3, class: "doubted" });
  }

  const cursor = add("line", { class: "cursor", y1: MARGIN.top, y2: floor, visibility: "hidden" });
  svg.onpointermove = (event) => {
    const away = (hour) => Math.abs(x(hour.ms) - event.clientX + svg.getBoundingClientRect().left);
    const hour = hours.reduce((best, other) => (away(other) < away(best) ? other : best));
    cursor.setAttribute("transform", `translate(${x(hour.ms)})`);
    cursor.setAttribute("visibility", "visible");
    showTip(event, `${withUnit(valueIn(hour))}`, `${moment(hour.ms)} UTC`, ...describe(hour), ...hour.flags.map(words));
  };
  svg.onpointerleave = () => {
    cursor.setAttribute("visibility", "hidden");
    hideTip();
  };
}
