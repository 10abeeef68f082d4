// How the page puts times, numbers, hours and stations into words.

const UTC = { timeZone: "UTC", hourCycle: "h23" };
const DAY = new Intl.DateTimeFormat("en-GB", { ...UTC, day: "numeric", month: "short" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { ...UTC, hour: "2-digit", minute: "2-digit" });
const STATES = { awaited: "no reading yet", virtual: "virtual, no monitor" };

export const HOUR_MS = 3600e3;
export const AVERAGES = { nowcast: "NowCast", hour: "hourly value", "24h": "24 h mean" };

export const day = (time) => DAY.format(new Date(time));
export const clock = (time) => CLOCK.format(new Date(time));
export const moment = (time) => `${day(time)} ${clock(time)} UTC`.replaceAll(" ", "\u00a0");
export const count = (number) => number.toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const words = (name) => name.replace(/(?<=[a-z])[-_]/g, " ");
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export function duration(ms) {
  const [minutes, hours] = [Math.floor(ms / 60e3), Math.floor(ms / HOUR_MS)];
  if (hours >= 72) return counted(Math.floor(hours / 24), "day");
  return hours ? `${hours} h` : minutes ? `${minutes} min` : `${Math.round(ms / 1000)} s`;
}

// What is measured, and the scale that bands it, as the worker's status describes them.
export const pollutant = { name: "", label: "", unit: "", decimals: 0 };
export const scale = { average: "hour", bands: [], bounds: [] };
export const valueIn = (record) => record[pollutant.name] ?? null;
export const amount = (number) => number?.toFixed(pollutant.decimals) ?? "–";

export const title = (station) => station.name ?? station.station;
export const stateOf = (station) => STATES[station.state] ?? station.state;
export const isDown = (station) => station.state === "silent" || station.state === "unfilled";
export const wasHelped = (hour) => Boolean(hour.method?.includes("companions"));

// Every value is worded here, so that none goes without saying whether it was measured.
export const basisOf = (hour) => (hour.status === "filled" ? "estimated" : "measured");
export const valueOf = (hour) =>
  valueIn(hour) === null ? "no value" : `${basisOf(hour)} ${amount(valueIn(hour))}\u00a0${pollutant.unit}`;
export const intervalOf = (hour) => hour.lower !== null && `90% interval ${amount(hour.lower)} to ${amount(hour.upper)}`;

export function originOf(hour) {
  const stage = hour.stage === "live" ? "live fill" : "fill revised at day close";
  const helped = wasHelped(hour) ? ", helped by the station's other instruments" : "";
  return dotted(hour.status === "filled" && stage + helped, ...hour.flags.map(words));
}

// The smallest of 1, 2 and 5 times a power of ten that is at least `size`.
export function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return [1, 2, 5, 10].find((factor) => factor * power >= size) * power;
}
