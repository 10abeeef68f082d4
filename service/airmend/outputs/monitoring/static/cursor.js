// Reads an hour off the chart, under the mouse or a finger, or by the arrow keys.

import { byId } from "./dom.js";
import { hideTip, showTip } from "./tip.js";
import { intervalOf, moment, originOf, valueOf } from "./words.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -24, PageDown: 24, Home: -Infinity, End: Infinity };
const [svg, line] = [byId("chart"), byId("cursor")];
let [hours, current] = [[], null];

// Takes the hours, each with its x and y, whenever the chart is drawn. The cursor stays on its hour.
export function placeCursor(drawn) {
  hours = drawn;
  if (current) point(hours.find(({ time }) => time === current.time));
}

function point(hour) {
  current = hour;
  line.setAttribute("visibility", hour ? "visible" : "hidden");
  if (!hour) return hideTip();
  line.setAttribute("transform", `translate(${hour.x})`);
  const { left, top } = svg.getBoundingClientRect();
  showTip(left + hour.x, top + hour.y, valueOf(hour), intervalOf(hour), moment(hour.time), originOf(hour), hour.method);
}

svg.onpointerdown = svg.onpointermove = (event) => {
  const x = event.clientX - svg.getBoundingClientRect().left;
  point(hours.reduce((best, other) => (Math.abs(other.x - x) < Math.abs(best.x - x) ? other : best), hours[0]));
};
// A finger hides what it points at, so its value stays until something else is touched.
svg.onpointerleave = (event) => event.pointerType === "mouse" && point(null);
addEventListener("pointerdown", (event) => current && !svg.contains(event.target) && point(null));
byId("chart-frame").onfocus = () => current || point(hours.at(-1));
byId("chart-frame").onblur = () => point(null);
byId("chart-frame").onkeydown = (event) => {
  if (event.key === "Escape") point(null);
  if (!(event.key in STEPS) || event.altKey) return;
  event.preventDefault();
  const from = current ? hours.indexOf(current) : hours.length - 1;
  point(hours[Math.max(0, Math.min(from + STEPS[event.key], hours.length - 1))]);
};
