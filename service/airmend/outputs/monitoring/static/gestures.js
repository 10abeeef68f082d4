// What the mouse, fingers and keys do to the map.

import { byId } from "./dom.js";
import { hideTip, showTip } from "./tip.js";
import { dotted, intervalOf, moment, stateOf, title, valueOf, words } from "./words.js";

const ZOOM = 1.6;
const DRAG_PX = 6; // a press that moves less is a click
const REACH_PX = { touch: 24, other: 14 };
const PANS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };
const ZOOMS = { "+": ZOOM, "=": ZOOM, "-": 1 / ZOOM };

export function steer(map, onPick) {
  const { canvas } = map;
  const pressed = new Map(); // where each pointer is
  let [dragged, reach] = [0, REACH_PX.other];
  const under = (event) => map.at(event.offsetX, event.offsetY, reach);

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    if (!pressed.size) dragged = 0;
    reach = REACH_PX[event.pointerType] ?? REACH_PX.other;
    pressed.set(event.pointerId, [event.offsetX, event.offsetY]);
    canvas.setPointerCapture(event.pointerId);
    hideTip();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pressed.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    if (!pressed.has(event.pointerId)) return describe(canvas, event, under(event));
    const [from, to] = [pressed.get(event.pointerId), [event.offsetX, event.offsetY]];
    const [, other] = [...pressed].find(([id]) => id !== event.pointerId) ?? [];
    pressed.set(event.pointerId, to);
    dragged += distance(from, to);
    if (other) map.zoom(distance(to, other) / distance(from, other) || 1, ...other);
    else if (dragged >= DRAG_PX) map.pan(to[0] - from[0], to[1] - from[1]);
  };
  canvas.onpointerleave = hideTip;
  canvas.onclick = (event) => dragged < DRAG_PX && under(event) && onPick(under(event).station);
  canvas.onwheel = (event) => {
    event.preventDefault();
    map.zoom(Math.exp(-Math.sign(event.deltaY) * 0.25), event.offsetX, event.offsetY);
  };
  canvas.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return; // the browser's own, such as Back
    if (event.key in PANS) map.pan(...PANS[event.key]);
    else if (event.key in ZOOMS) map.zoom(ZOOMS[event.key]);
    else return;
    event.preventDefault();
  };
  byId("zoom-in").onclick = () => map.zoom(ZOOM);
  byId("zoom-out").onclick = () => map.zoom(1 / ZOOM);
  byId("zoom-all").onclick = () => map.showAll();
}

const distance = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);

function describe(canvas, event, station) {
  canvas.classList.toggle("pointing", Boolean(station));
  if (!station) return hideTip();
  const state = dotted(stateOf(station), station.band && words(station.band));
  const time = station.time && moment(station.time);
  showTip(event.clientX, event.clientY, title(station), valueOf(station), intervalOf(station), state, time);
}
