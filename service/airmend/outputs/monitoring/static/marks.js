// The shape and colour that stand for a station, on the map and in lists.

import { element, themed } from "./dom.js";
import { scale } from "./words.js";

const TONES = 6; // style.css has a colour for each
const SHAPES = {
  reporting: "measured",
  filled: "estimated",
  muted: "estimated",
  silent: "down",
  unfilled: "down",
  virtual: "virtual",
  doubted: "doubted",
};

export const shapeOf = (station) => SHAPES[station.state] ?? "idle";

// A scale with few bands leaves out the gravest colours.
export function toneOf(band) {
  const position = scale.bands.indexOf(band) / (scale.bands.length - 1);
  return position >= 0 ? `tone-${Math.round(position * Math.min(scale.bands.length + 1, TONES - 1))}` : "tone-none";
}

export const colourOf = (band) => themed(`--${toneOf(band)}`);
export const mark = (shape, band) => element("i", `mark ${shape} ${toneOf(band)}`);

export function paintSymbol(pen, radius, shape, colour) {
  const polygon = (corners, size, fillStyle) => {
    pen.beginPath();
    for (let corner = 0; corner < corners; corner++) {
      const angle = (2 * Math.PI * corner) / corners;
      pen.lineTo(size * Math.sin(angle), -size * Math.cos(angle));
    }
    Object.assign(pen, { fillStyle }).fill();
  };
  const disc = (size, fillStyle) => polygon(32, size, fillStyle);
  const [card, large] = [themed("--card"), Math.max(radius, 4)]; // what needs attention never shrinks to a speck
  if (shape === "idle") {
    disc(radius / 2, colour);
  } else if (shape === "doubted") {
    polygon(4, large + 2.5, card);
    polygon(4, large + 1, colour);
  } else if (shape === "virtual") {
    polygon(3, 1.55 * radius + 2, card);
    polygon(3, 1.55 * radius, colour);
    polygon(3, 0.75 * radius, card);
  } else if (shape === "down") {
    disc(large + 1.7, themed("--ink"));
    disc(large, colour);
    disc(0.55 * large, card);
  } else {
    if (radius > 3) disc(radius + 1.2, card);
    disc(radius, colour);
    if (shape === "estimated") disc(0.58 * radius, card);
  }
}

// Only monitors tint the map around them.
export function paintGlow(pen, radius, shape, colour) {
  if (shape !== "measured") return;
  pen.fillStyle = pen.createRadialGradient(0, 0, 0, 0, 0, radius);
  pen.fillStyle.addColorStop(0, `${colour}70`);
  pen.fillStyle.addColorStop(1, `${colour}00`);
  pen.fillRect(-radius, -radius, 2 * radius, 2 * radius);
}
