// The map's lines of latitude and longitude, and its scale bar.

import { themed } from "./dom.js";
import { RADIANS, latitudeAt, yOf } from "./view.js";
import { roundStep } from "./words.js";

const EQUATOR_KM = 40_075;
const degrees = (value, signs) => `${+Math.abs(value).toFixed(4)}°${signs[+(value < 0)]}`;
const wrap = (longitude) => longitude - 360 * Math.round(longitude / 360);

export function drawGrid(pen, { size, left, top }, width, height) {
  const step = roundStep((80 * 360) / size);
  Object.assign(pen, { strokeStyle: themed("--rule"), fillStyle: themed("--faint"), textAlign: "left" });
  pen.beginPath();
  const [north, south] = [0, height].map((y) => latitudeAt((y - top) / size));
  for (let line = Math.ceil(south / step); line * step < north; line++) {
    const y = Math.round(yOf(line * step) * size + top) + 0.5;
    pen.rect(-1, y, width + 2, 0);
    if (y > 70 && y < height - 24) pen.fillText(degrees(line * step, "NS"), 8, y - 5);
  }
  const [west, east] = [0, width].map((x) => 360 * ((x - left) / size - 0.5));
  for (let line = Math.ceil(west / step); line * step < east; line++) {
    const x = Math.round((0.5 + (line * step) / 360) * size + left) + 0.5;
    pen.rect(x, -1, 0, height + 2);
    if (x < width - 55) pen.fillText(degrees(wrap(line * step), "EW"), x + 5, height - 8);
  }
  pen.stroke();
}

// True at the middle of the map.
export function drawScaleBar(pen, { size, top }, width, height) {
  const kmPerPixel = (EQUATOR_KM * Math.cos(latitudeAt((height / 2 - top) / size) * RADIANS)) / size;
  const km = roundStep(40 * kmPerPixel);
  Object.assign(pen, { fillStyle: themed("--faint"), textAlign: "right" });
  pen.fillRect(width - 16 - km / kmPerPixel, height - 32, km / kmPerPixel, 2);
  pen.fillText(`${+km.toPrecision(1)} km`, width - 16, height - 38);
}
