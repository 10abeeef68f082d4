// The tooltip of the map and the chart.

import { byId, element, update } from "./dom.js";

const GAP = 14;

// It stands above a point of the window, clear of a finger, or below it where the page's header is in the way.
export function showTip(x, y, heading, ...lines) {
  const tip = byId("tip");
  update(tip, element("b", "", heading), ...lines.map((line) => line && element("div", "", line)));
  Object.assign(tip.style, { left: 0, display: "block" });
  const left = Math.min(x - tip.offsetWidth / 2, document.documentElement.clientWidth - tip.offsetWidth - 8);
  const above = y - GAP - tip.offsetHeight;
  tip.style.left = `${Math.max(left, 8)}px`;
  tip.style.top = `${scrollY + (above > byId("top").offsetHeight ? above : y + GAP)}px`;
}

export function hideTip() {
  byId("tip").style.display = "none";
}
