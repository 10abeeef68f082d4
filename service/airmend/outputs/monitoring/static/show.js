// What every part of the page shares. Text reaches the page only as text nodes, never as markup.

const BAND_COLOURS = ["#2fb380", "#e9bd2b", "#f0882e", "#e04a4f", "#9a56c4", "#8c2f4b"];
const UTC = { timeZone: "UTC", hourCycle: "h23" };
const DAY = new Intl.DateTimeFormat("en-GB", { ...UTC, day: "numeric", month: "short" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { ...UTC, hour: "2-digit", minute: "2-digit" });

export const byId = (id) => document.getElementById(id);
export const day = (time) => DAY.format(new Date(time));
export const clock = (time) => CLOCK.format(new Date(time));
export const moment = (time) => `${day(time)} ${clock(time)}`;
export const count = (number) => number.toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const words = (name) => name.replace(/(?<=[a-z])[-_]/g, " ");
export const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);

// What is measured, as the worker's status describes it.
export const pollutant = { name: "", unit: "", decimals: 0 };
export const valueIn = (record) => record[pollutant.name];
export const amount = (number) => number?.toFixed(pollutant.decimals) ?? "–";
export const withUnit = (number) => `${amount(number)} ${pollutant.unit}`;

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function bandColour(scale, band) {
  const position = scale.bands.indexOf(band) / (scale.bands.length - 1);
  return position < 0 ? themed("--none") : BAND_COLOURS[Math.round(position * Math.min(scale.bands.length + 1, 5))];
}

export function mark(state, colour) {
  const made = element("i", `mark ${state}`);
  made.style.setProperty("--tone", colour);
  return made;
}

export function showTip(event, title, ...lines) {
  const tip = byId("tip");
  tip.replaceChildren(element("b", "", title), ...lines.filter(Boolean).map((line) => element("div", "", line)));
  tip.hidden = false;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

export function hideTip() {
  byId("tip").hidden = true;
}

// The smallest of 1, 2 and 5 times a power of ten that is at least `size`.
export function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return [1, 2, 5, 10].find((factor) => factor * power >= size) * power;
}
