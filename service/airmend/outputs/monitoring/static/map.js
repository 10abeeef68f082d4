// The map: stations on a canvas, with no tiles, so that it needs no other host.

import { bandColour, hideTip, roundStep, showTip, themed, valueIn, withUnit, words } from "./show.js";

const KM_PER_DEGREE = 111.2;
const MARGIN = { side: 50, top: 70, bottom: 110 };
const SHAPES = { reporting: "disc", filled: "ring", silent: "ring", muted: "ring", doubted: "diamond" };
const GLOWS_UP_TO = 1500; // stations in view
const wrap = (degrees) => ((((degrees + 180) % 360) + 360) % 360) - 180;

export class StationMap {
  points = [];
  shown = [];
  links = [];
  moved = false;

  constructor(canvas, onPick) {
    this.canvas = canvas;
    new ResizeObserver(() => this.redraw()).observe(canvas);
    let dragged = 0;
    canvas.onpointerdown = (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return this.hover(event);
      dragged += Math.hypot(event.movementX, event.movementY);
      this.move(1, event.movementX, event.movementY);
    };
    canvas.onpointerleave = hideTip;
    canvas.onclick = (event) => dragged < 5 && this.at(event) && onPick(this.at(event).station);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-Math.sign(event.deltaY) * 0.25), event.offsetX, event.offsetY);
    };
  }

  // Degrees east of the network's own middle, so that one across the date line stays in one piece.
  show(stations, scale) {
    const placed = stations.filter((station) => station.latitude !== null);
    const sum = (part) => placed.reduce((total, station) => total + part((station.longitude * Math.PI) / 180), 0);
    if (!this.moved) {
      this.meridian = (Math.atan2(sum(Math.sin), sum(Math.cos)) * 180) / Math.PI;
      const middle = placed.reduce((total, station) => total + station.latitude, 0) / (placed.length || 1);
      this.squeeze = Math.max(Math.cos((middle * Math.PI) / 180), 0.2);
    }
    this.scale = scale;
    this.points = placed
      .sort((a, b) => (valueIn(a) ?? -1) - (valueIn(b) ?? -1)) // the worst air is drawn on top
      .map((station) => ({ ...station, ...this.project(station), look: `${station.state} ${station.band}` }));
    this.redraw();
  }

  project({ latitude, longitude }) {
    return { x: wrap(longitude - this.meridian) * this.squeeze, y: -latitude };
  }

  onScreen({ x, y }) {
    return [x * this.view.size + this.view.left, y * this.view.size + this.view.top];
  }

  select(station, neighbours) {
    this.selected = station.latitude === null ? null : station;
    this.links = neighbours;
    this.redraw();
  }

  // Bring a station into view, close enough to tell it from its neighbours.
  reveal(station) {
    if (station.latitude === null || !this.view) return;
    if (this.shown.length < 500 && this.shown.some((point) => point.station === station.station)) return;
    const { x, y } = this.project(station);
    const size = Math.max(this.view.size, 600);
    this.view = { size, left: this.canvas.clientWidth / 2 - x * size, top: this.canvas.clientHeight / 2 - y * size };
    this.move(1, 0, 0);
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    if (this.view?.size * factor > 1 && this.view.size * factor < 1e6) {
      this.move(factor, x * (1 - factor), y * (1 - factor));
    }
  }

  move(factor, right, down) {
    if (!this.view) return;
    const { size, left, top } = this.view;
    this.view = { size: size * factor, left: left * factor + right, top: top * factor + down };
    this.moved = true;
    this.redraw();
  }

  showAll() {
    this.moved = false;
    this.redraw();
  }

  fit(width, height) {
    const extent = (axis) =>
      this.points.reduce(([low, high], p) => [Math.min(low, p[axis]), Math.max(high, p[axis])], [Infinity, -Infinity]);
    const [[west, east], [north, south]] = [extent("x"), extent("y")];
    const [across, down] = [width - 2 * MARGIN.side, height - MARGIN.top - MARGIN.bottom];
    const size = Math.max(Math.min(across / (east - west), down / (south - north), 10000), 0.5);
    const top = MARGIN.top + (down - size * (north + south)) / 2;
    this.view = { size, left: (width - size * (west + east)) / 2, top };
  }

  at({ offsetX, offsetY }) {
    let [found, nearest] = [null, 14];
    for (const point of this.shown) {
      const distance = Math.hypot(point.px - offsetX, point.py - offsetY);
      if (distance <= nearest) [found, nearest] = [point, distance];
    }
    return found;
  }

  hover(event) {
    const point = this.at(event);
    this.canvas.classList.toggle("pointing", Boolean(point));
    if (!point) return hideTip();
    showTip(event, point.station, `${withUnit(valueIn(point))}, ${point.state}`, point.band && words(point.band));
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  draw() {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    if (!this.points.length) return;
    if (!this.moved) this.fit(width, height);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    this.shown = this.inView(width, height);
    const radius = Math.max(2, Math.min(6, 100 / Math.sqrt(this.shown.length)));
    if (this.shown.length <= GLOWS_UP_TO) {
      this.stamp(pen, glow, radius * 9);
      pen.save();
      Object.assign(pen, { globalCompositeOperation: "destination-in", globalAlpha: 0.33 }); // however many overlap
      pen.fillRect(0, 0, width, height);
      pen.restore();
    }
    this.drawGrid(pen, width, height);
    if (this.selected) this.drawLinks(pen);
    this.stamp(pen, symbol, radius);
    if (this.selected) this.drawSelected(pen, radius);
  }

  // Of stations that share a few pixels only the top one is kept, so a frame's cost is bounded by the screen.
  inView(width, height) {
    const columns = Math.ceil(width / 3);
    const taken = new Uint8Array(columns * Math.ceil(height / 3));
    const { size, left, top } = this.view;
    const kept = [];
    for (let index = this.points.length - 1; index >= 0; index--) {
      const point = this.points[index];
      const [px, py] = [(point.px = point.x * size + left), (point.py = point.y * size + top)];
      const square = Math.floor(py / 3) * columns + Math.floor(px / 3);
      if (px < 0 || px >= width || py < 0 || py >= height || taken[square]) continue;
      taken[square] = 1;
      kept.push(point);
    }
    return kept.reverse();
  }

  // Each look is painted once and then copied.
  stamp(pen, paint, radius) {
    const [half, stamps] = [Math.ceil(radius) + 2, new Map()];
    for (const point of this.shown) {
      if (!stamps.has(point.look)) {
        const stamp = new OffscreenCanvas(2 * half * devicePixelRatio, 2 * half * devicePixelRatio);
        const brush = stamp.getContext("2d");
        brush.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, stamp.width / 2, stamp.height / 2);
        paint(brush, radius, SHAPES[point.state], bandColour(this.scale, point.band));
        stamps.set(point.look, stamp.transferToImageBitmap());
      }
      pen.drawImage(stamps.get(point.look), Math.round(point.px) - half, Math.round(point.py) - half, 2 * half, 2 * half);
    }
  }

  drawGrid(pen, width, height) {
    const { size, left, top } = this.view;
    const step = roundStep(110 / size);
    const degrees = (value, signs) => `${+Math.abs(value).toFixed(4)}°${signs[+(value < 0)]}`;
    const floor = height - document.getElementById("legend").offsetHeight;
    Object.assign(pen, { strokeStyle: themed("--rule"), fillStyle: themed("--none") });
    pen.beginPath();
    for (let line = Math.ceil(-top / size / step); line * step * size + top < height; line++) {
      const y = Math.round(line * step * size + top) + 0.5;
      if (Math.abs(line * step) > 90) continue;
      pen.rect(-1, y, width + 2, 0);
      if (y > 70 && y < floor - 24) pen.fillText(degrees(-line * step, "NS"), 8, y - 5);
    }
    const xOf = (longitude) => Math.round((longitude - this.meridian) * this.squeeze * size + left) + 0.5;
    for (let line = Math.ceil((this.meridian - left / size / this.squeeze) / step); xOf(line * step) < width; line++) {
      pen.rect(xOf(line * step), -1, 0, height + 2);
      pen.fillText(degrees(wrap(line * step), "EW"), xOf(line * step) + 5, floor - 8);
    }
    pen.stroke();
    const km = roundStep((50 * KM_PER_DEGREE) / size);
    const length = (km / KM_PER_DEGREE) * size;
    Object.assign(pen, { fillStyle: themed("--faint"), textAlign: "right" });
    pen.fillRect(width - 16 - length, floor - 32, length, 2);
    pen.fillText(`${+km.toPrecision(1)} km`, width - 16, floor - 38);
  }

  drawLinks(pen) {
    pen.beginPath();
    for (const neighbour of this.links) {
      pen.moveTo(...this.onScreen(this.project(this.selected)));
      pen.lineTo(...this.onScreen(this.project(neighbour)));
    }
    Object.assign(pen, { strokeStyle: themed("--fill"), globalAlpha: 0.45 }).stroke();
    pen.globalAlpha = 1;
  }

  drawSelected(pen, radius) {
    pen.beginPath();
    pen.arc(...this.onScreen(this.project(this.selected)), radius + 4.5, 0, 2 * Math.PI);
    Object.assign(pen, { strokeStyle: themed("--fill"), lineWidth: 2 }).stroke();
  }
}

function glow(pen, radius, shape, colour) {
  if (shape !== "disc" && shape !== "ring") return;
  pen.fillStyle = pen.createRadialGradient(0, 0, 0, 0, 0, radius);
  pen.fillStyle.addColorStop(0, `${colour}70`);
  pen.fillStyle.addColorStop(1, `${colour}00`);
  pen.fillRect(-radius, -radius, 2 * radius, 2 * radius);
}

function symbol(pen, radius, shape, colour) {
  const disc = (size, fillStyle) => {
    pen.beginPath();
    pen.arc(0, 0, size, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle }).fill();
  };
  if (!shape) return disc(radius / 2, themed("--none"));
  if (shape === "diamond") {
    pen.rotate(Math.PI / 4);
    pen.fillStyle = themed("--none");
    return pen.fillRect(-0.75 * radius, -0.75 * radius, 1.5 * radius, 1.5 * radius);
  }
  if (radius > 3) disc(radius + 1.2, themed("--card"));
  disc(radius, colour);
  if (shape === "ring") disc(radius * 0.58, themed("--card"));
}
