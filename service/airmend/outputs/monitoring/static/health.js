// Whether the page can be believed. It says so in a bar that stays in view, and greys out what is old.

import { byId, element, update } from "./dom.js";
import { HOUR_MS, duration, moment, pollutant } from "./words.js";

const PATIENCE_MS = 5000; // for an answer that is due, and for the worker's next step
const DATA_PATIENCE_MS = 15e3; // a large network's stations take a while to come
// Since the end of the newest measured hour. Some feeds are always a few hours late, and their page keeps its colours.
const [LATE_MS, OLD_MS] = [3 * HOUR_MS, 6 * HOUR_MS];
const NOT_ACTIVE = {
  starting: "The worker is starting, or cannot reach Kafka.",
  recovering: "The worker is loading its state, or waiting for Kafka.",
  standby: "This worker stands by, so it has no stations. Open the page of the active one.",
};

// The tone is "unknown" if the page cannot tell what holds now, and otherwise "fresh", "late" or "old", by the
// readings' age. `beat` and `data` are the polls of /api/worker and of the rest of the API.
export function judge(beat, data) {
  const { role, stuck_seconds: stuck, now } = beat.answer ?? {};
  const shown = data.answer ? ` What is greyed out was last updated on ${moment(data.answer.updatedAt)}.` : "";
  const unknown = (label, message) => ({ tone: "unknown", label, message: message + shown });
  if (beat.failed || Date.now() > beat.dueAt + PATIENCE_MS) return unknown("not answering", "The worker is not answering.");
  if (!role) return { tone: "connecting", label: "connecting" };
  if (role !== "active") return unknown(role, NOT_ACTIVE[role]);
  if (1000 * stuck > PATIENCE_MS) {
    return unknown("stalled", `The worker has made no progress for ${duration(1000 * stuck)}. Kafka may be down.`);
  }
  if (data.failed || Date.now() > data.dueAt + DATA_PATIENCE_MS) {
    return unknown("waiting", "The page is waiting for fresh figures.");
  }
  return data.answer ? judgeAge(data.answer.status, Date.parse(now)) : { tone: "connecting", label: "loading" };
}

function judgeAge({ newest_reading: newest, live }, now) {
  if (!newest) return { tone: "old", label: "no readings", message: `No ${pollutant.label} reading has come yet.` };
  const age = now - Date.parse(newest) - HOUR_MS;
  const message = `The newest ${pollutant.label} reading is ${duration(age)} old, from ${moment(newest)}.`;
  if (age < LATE_MS) return { tone: "fresh", label: "active" };
  if (!live) return { tone: "late", label: "history", message: `${message} This is history, not the air now.` };
  return { tone: age < OLD_MS ? "late" : "old", label: "old readings", message: `${message} The air may have changed since.` };
}

export function showHealth({ tone, label, message }) {
  document.body.dataset.health = tone;
  document.title = tone === "fresh" ? "airmend" : `airmend: ${label}`;
  update(byId("role"), label);
  update(byId("warning"), message && element("p", "", message));
  // What is scrolled into view must clear the bar, whose height depends on its message.
  document.documentElement.style.scrollPaddingTop = `${byId("top").offsetHeight + 8}px`;
}
