// The top of the page: the pollutants, the figures and restatements.

import { linkTo } from "./address.js";
import { byId, element, update } from "./dom.js";
import { amount, clock, count, counted, dotted, moment, percent, pollutant, words } from "./words.js";

const TITLES = ["Last closed hour", "Monitors reporting", "Open alerts", "Error of live fills", "Inside the 90% interval"];
const NOT_MONITORS = ["retired", "virtual", "awaited"];
const total = (counts) => counts.reduce((sum, [, number]) => sum + number, 0);

// With no status, the figures are unknown. They are never left at what they were, or at 0.
export function showSummary(status, isFresh) {
  const figures = status ? figuresOf(status, isFresh) : TITLES.map(() => ["–", "", "unknown"]);
  const card = ([value, unit, ...note], at) =>
    element(
      "div",
      "card figure",
      element("h3", "", TITLES[at]),
      element("div", "", element("b", "", value), " ", element("small", "", unit)),
      element("div", "faint", ...note),
    );
  update(byId("figures"), ...figures.map(card));
  showRestatements(status?.restatements ?? {});
}

export function showHeader({ version, model, shards, held_shards: held, pollutants }) {
  const tab = ({ name, label, open_alerts: open }) =>
    element(
      "a",
      { href: linkTo({ pollutant: name }), "aria-current": name === pollutant.name },
      label,
      pollutants.length > 1 && open > 0 && element("span", { class: "badge", title: "Open alerts" }, count(open)),
    );
  update(byId("pollutants"), ...pollutants.map(tab));
  update(byId("about"), dotted(`version ${version}`, model, shards > 1 && `shard ${held.join(", ")} of ${shards}`));
}

function figuresOf(status, isFresh) {
  const closed = status.closed_hour;
  const score = status.accuracy.live;
  const states = Object.entries(status.stations).filter(([, number]) => number);
  const monitors = total(states.filter(([state]) => !NOT_MONITORS.includes(state)));
  const listing = ([state, number]) => element("button", { class: "link", "data-list": state }, `${count(number)} ${state}`);
  return [
    closed ? [clock(closed), "UTC", closed.slice(0, 10)] : ["–", "", "no hour has closed"],
    [
      count(status.stations.reporting),
      `of ${count(monitors)}`,
      ...states.filter(([state]) => state !== "reporting" && state !== "retired").map(listing).reverse(),
    ],
    alertsFigure(status, isFresh),
    [
      amount(score.mae),
      pollutant.unit,
      score.trials ? `last value ${amount(score.last_value_mae)} · bias ${amount(score.bias)}` : "not scored yet",
    ],
    [percent(score.coverage), "", `of ${counted(score.trials, "hidden reading")}`],
  ];
}

function alertsFigure(status, isFresh) {
  const open = Object.entries(status.open_alerts).filter(([, number]) => number);
  const doubts = [
    status.closed_hour && !status.alerting ? "paused: the feed is not up to date" : !isFresh && "no recent readings",
    status.held_shards.length < status.shards && "for this worker's shards only",
  ];
  const note = dotted(...open.map(([kind, number]) => `${count(number)}\u00a0${words(kind)}`), ...doubts);
  return [open.length || isFresh ? count(total(open)) : "–", "", note || "all quiet"];
}

// Hidden until there is something to say.
function showRestatements(work) {
  const pending = [
    work.pending_readings && counted(work.pending_readings, "old reading"),
    work.pending_spans && `${counted(work.pending_spans, "span")} of hours`,
  ].filter(Boolean);
  const published = () => `${counted(work.records, "record")} and ${counted(work.daily_means, "daily mean")}`;
  const lines = [
    ["", pending.length && `Pending: ${pending.join(" and ")}`],
    ["", work.waiting_for && `Held up: ${work.waiting_for}`],
    ["", (work.passes || work.records) && `Restated ${published()} in ${counted(work.passes, "pass", "passes")}`],
    ["faint", work.finished_at && `Last finished ${moment(work.finished_at)}`],
    ["bad", work.not_done && `${counted(work.not_done, "hour")} not restated: the history has expired`],
    ["bad", work.failures && `${counted(work.failures, "pass", "passes")} failed: see the log`],
  ].filter(([, text]) => text);
  byId("restatements").hidden = !lines.length;
  update(byId("restatements"), element("h3", "", "Restatements"), ...lines.map((line) => element("span", ...line)));
}
