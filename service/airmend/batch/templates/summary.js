const AT_A_TIME = 24;
const LEVELS = [0.25, 0.5, 1, 2]; // the tops of the colours, as multiples of the limit
const FEWEST_HOURS = 18; // a valid day with fewer has zero for the rest
const DAY_MS = 24 * 3600 * 1000;
const ARROWS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7 };

const byId = (id) => document.getElementById(id);
const { unit, decimals, limit, columns } = JSON.parse(byId("data").textContent);
const rows = columns.station.map((_, at) => Object.fromEntries(Object.keys(columns).map((key) => [key, columns[key][at]])));
const bounds = LEVELS.map((level) => level * limit);
const dateFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeZone: "UTC" });
const monthFormat = new Intl.DateTimeFormat("en-GB", { month: "short", timeZone: "UTC" });
const count = (number) => number.toLocaleString("en");
let matches = [];

function add(parent, tag, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

/** The days of summary/calendars.py, by their number in the year. */
function parseDays(calendar) {
  return new Map(
    calendar.split(" ").map((text) => {
      const parts = text.split(",").map((part) => (part ? Number(part) : null));
      const [number, measured, withFills = measured, observedHours = 24, filledHours = 0] = parts;
      return [number, { measured, withFills, observedHours, filledHours }];
    }),
  );
}

function describeDay(date, day) {
  if (!day) return `${dateFormat.format(date)}: no records`;
  const mean = (value, hours) =>
    value === null ? "no valid mean" : `${hours < FEWEST_HOURS ? "at least " : ""}${value.toFixed(decimals)} ${unit}`;
  const { measured, withFills, observedHours, filledHours } = day;
  const parts = [`${mean(measured, observedHours)} measured (${observedHours} h)`];
  if (filledHours) parts.push(`${mean(withFills, observedHours + filledHours)} estimated (with ${filledHours} h filled)`);
  return `${dateFormat.format(date)}: ${parts.join(", ")}`;
}

function dayClass(day) {
  const value = day?.measured ?? day?.withFills ?? null;
  if (value === null) return "day";
  return `day level-${bounds.filter((bound) => value > bound).length}${day.measured === null ? " estimated" : ""}`;
}

function drawCalendar(calendar, readout, row) {
  const days = parseDays(row.calendar);
  const dateOf = (number) => new Date(Date.UTC(row.year, 0, 0) + number * DAY_MS);
  const cells = [];
  let month;
  for (let number = 1; dateOf(number).getUTCFullYear() === row.year; number++) {
    const date = dateOf(number);
    const isFirst = date.getUTCDate() === 1;
    if (isFirst) add((month = add(calendar, "div", "month")), "b", "", monthFormat.format(date));
    cells[number] = add(month, "i", dayClass(days.get(number)));
    if (isFirst) cells[number].style.gridColumnStart = date.getUTCDay() || 7; // weeks start on Monday
  }

  let chosen;
  function choose(number) {
    if (!cells[number]) return;
    cells[chosen]?.classList.remove("chosen");
    cells[(chosen = number)].classList.add("chosen");
    readout.textContent = describeDay(dateOf(number), days.get(number));
  }
  calendar.onpointerover = calendar.onclick = (event) => choose(cells.indexOf(event.target));
  calendar.onkeydown = (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    choose(chosen ? chosen + ARROWS[event.key] : Math.min(...days.keys()));
  };
}

function describeCompleteness(row) {
  if (row.virtual && !row.observed_hours) return "Virtual station: it has no monitor, and every figure is an estimate.";
  const percent = (Math.floor(row.completeness * 1000) / 10).toFixed(1); // so that one lost hour is not 100%
  return [
    `${percent}% of the year's hours measured, and ${row.complete_quarters} of 4 quarters complete.`,
    row.flagged_hours ? `Flagged readings: ${count(row.flagged_hours)}.` : "",
    row.virtual ? "It was a virtual station for part of the year." : "",
  ].join(" ");
}

function figure(row, key) {
  if (key.startsWith("days_over") && !row[key.replace("_over", "")]) return "-"; // no day to count
  if (row[key] === null) return "-";
  return key.startsWith("days") ? row[key] : row[key].toFixed(decimals);
}

function drawStation(row) {
  const card = byId("card").content.cloneNode(true);
  const zone = `UTC${row.utc_offset > 0 ? "+" : ""}${row.utc_offset || ""}`;
  const texts = {
    title: row.name ?? row.station,
    subtitle: [row.name && row.station, row.year, zone].filter(Boolean).join(" · "),
    completeness: describeCompleteness(row),
  };
  for (const slot of card.querySelectorAll("[data-text]")) slot.textContent = texts[slot.dataset.text];
  for (const cell of card.querySelectorAll("[data-figure]")) cell.textContent = figure(row, cell.dataset.figure);
  const calendar = card.querySelector(".calendar");
  if (row.calendar) drawCalendar(calendar, card.querySelector(".readout"), row);
  else calendar.parentNode.replaceChildren("This page has no room for its calendar.");
  return card;
}

function showMore() {
  const list = byId("stations");
  list.append(...matches.slice(list.childElementCount, list.childElementCount + AT_A_TIME).map(drawStation));
  byId("more").hidden = list.childElementCount === matches.length;
  byId("count").textContent = matches.length
    ? `Showing ${count(list.childElementCount)} of ${count(matches.length)} station-years.`
    : "No station matches.";
}

function showMatches() {
  const [words, order] = [byId("search").value.trim().toLowerCase(), byId("order").value];
  matches = rows.filter((row) => `${row.station} ${row.name ?? ""}`.toLowerCase().includes(words));
  if (order) matches.sort((one, other) => (other[order] ?? -1e9) - (one[order] ?? -1e9));
  byId("stations").replaceChildren();
  showMore();
}

function drawLegend() {
  const tops = bounds.map((bound) => Number(bound.toPrecision(4)));
  const entries = [...tops.map((top) => `up to ${top}`), `over ${tops.at(-1)}`].map((text, level) => {
    const entry = document.createElement("span");
    add(entry, "i", `day level-${level}`);
    entry.append(LEVELS[level] === 1 ? `${text} (the limit)` : text);
    return entry;
  });
  byId("legend").firstElementChild.after(...entries);
}

byId("search").oninput = byId("order").onchange = showMatches;
byId("more").onclick = showMore;
drawLegend();
showMatches();
