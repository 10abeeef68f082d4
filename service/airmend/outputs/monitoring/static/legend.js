// The map's legend.

import { byId, element, update } from "./dom.js";
import { mark } from "./marks.js";
import { AVERAGES, count, dotted, pollutant, scale, words } from "./words.js";

export function showLegend({ bands, stations: states }, unplaced) {
  const entry = (...parts) => element("span", "", ...parts);
  const band = (name) =>
    entry(mark("measured", name), words(name).replace("unhealthy for ", ""), element("b", "", count(bands[name] ?? 0)));
  update(byId("bands"), ...scale.bands.map(band));
  update(
    byId("shapes"),
    ...["measured", "estimated", "down", "doubted"].map((shape) => entry(mark(shape), shape)),
    states.virtual && entry(mark("virtual"), "virtual, no monitor"),
    states.awaited + states.retired && entry(mark("idle"), "no readings"),
  );
  const colours = `${pollutant.label}, coloured by ${AVERAGES[scale.average]}`;
  update(byId("map-note"), dotted(colours, unplaced && `${count(unplaced)} with no position`));
}
