// What the page's lists are made of.

import { linkTo } from "./address.js";
import { element } from "./dom.js";
import { count, title } from "./words.js";

export const MORE = 5; // how many times longer "Show more" makes a list

export const note = (text) => element("p", "faint", text);
export const virtualTag = (station) => station.state === "virtual" && element("span", "tag", "virtual");

// A station's name, with its id if that differs.
export function label(station) {
  const id = station.name && element("small", "", station.station);
  return element("span", "name", element("bdi", "", title(station)), " ", id, " ", virtualTag(station));
}

export function stationRow(station, key, ...children) {
  return element("a", { class: "row", href: linkTo({ station }), "data-key": key }, ...children);
}

// Ends a list that does not show everything.
export function rest(shown, total, canGrow = true) {
  const more = canGrow && element("button", { class: "link", "data-more": "" }, "Show more");
  return shown < total && element("p", "faint rest", `${count(shown)} of ${count(total)} `, more);
}

// The keyboard carries on from the last row that was there, as the button may go.
export function onMore(list, grow) {
  list.addEventListener("click", (event) => {
    if (!event.target.matches("[data-more]")) return;
    event.target.parentElement.previousElementSibling.focus({ preventScroll: true });
    grow();
  });
}
