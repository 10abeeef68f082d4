// The map: stations on a canvas, over tiles or a plain grid.

import { themed } from "./dom.js";
import { drawGrid, drawScaleBar } from "./grid.js";
import { colourOf, paintGlow, paintSymbol, shapeOf } from "./marks.js";
import { View } from "./view.js";
import { valueIn } from "./words.js";

const GLOWS_UP_TO = 1500; // stations in view
const CROWD = 500; // with more in view, a picked station is zoomed in on
const CLOSE_UP = 2 ** 18; // the world's width in pixels that this gives, at least
// From the bottom up. Within a layer the worst air is on top.
const LAYERS = { idle: 0, virtual: 1, measured: 2, estimated: 2, doubted: 3, down: 4 };

export class StationMap {
  view = new View();
  points = [];
  shown = [];
  links = [];
  tiles = null;

  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  show(stations) {
    const placed = stations.filter((station) => station.latitude !== null);
    if (!this.view.moved) this.view.centreOn(placed);
    const point = (station) => {
      const shape = shapeOf(station);
      const rank = 1e6 * LAYERS[shape] + (valueIn(station) ?? -1e3);
      return { station, ...this.view.project(station), rank, look: `${shape} ${station.band}` };
    };
    this.points = placed.map(point).sort((a, b) => a.rank - b.rank);
    this.redraw();
  }

  select(station, links) {
    this.selected = station?.latitude === null ? null : station;
    this.links = links;
    this.redraw();
  }

  // Brings the selected station into view, close enough to tell it from its neighbours.
  reveal() {
    this.draw();
    const isClear = this.shown.length < CROWD && this.shown.some((point) => point.station.station === this.selected?.station);
    if (!this.selected || isClear) return;
    const [x, y] = this.view.onScreen(this.view.project(this.selected));
    this.pan(this.canvas.clientWidth / 2 - x, this.canvas.clientHeight / 2 - y);
    this.zoom(Math.max(1, CLOSE_UP / this.view.size));
  }

  pan(right, down) {
    this.view.pan(right, down);
    this.redraw();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    this.view.zoom(factor, x, y);
    this.redraw();
  }

  showAll() {
    this.view.moved = false;
    this.redraw();
  }

  // The station whose symbol is on top at this spot, or else the nearest within reach.
  at(x, y, reach) {
    let [found, nearest] = [null, reach];
    for (const point of this.shown) {
      const distance = Math.max(Math.hypot(point.px - x, point.py - y), 4);
      if (distance <= nearest) [found, nearest] = [point.station, distance];
    }
    return found;
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, view } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.classList.toggle("moved", view.moved);
    if (this.points.length && !view.moved) view.fit(this.points, width, height);
    this.shown = this.inView(width, height);
    if (!this.points.length) return;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    const radius = Math.max(2, Math.min(6, Math.sqrt((width * height) / this.shown.length) / 6));
    this.drawGround(pen, radius, width, height);
    if (this.selected) this.drawLinks(pen);
    this.stamp(pen, paintSymbol, radius);
    if (this.selected) this.drawSelected(pen, radius);
    drawScaleBar(pen, view, width, height);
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

  drawGround(pen, radius, width, height) {
    const hasTiles = this.tiles?.draw(pen, this.view, width, height);
    if (!hasTiles && this.shown.length <= GLOWS_UP_TO) this.stamp(pen, paintGlow, radius * 9);
    // Faded, however many glows overlap, so that the stations' own colours stand out.
    pen.save();
    Object.assign(pen, { globalCompositeOperation: "destination-in", globalAlpha: hasTiles ? 0.6 : 0.33 });
    pen.fillRect(0, 0, width, height);
    pen.restore();
    if (!hasTiles) drawGrid(pen, this.view, width, height);
  }

  // Each look is painted once and then copied.
  stamp(pen, paint, radius) {
    const [half, stamps] = [Math.ceil(radius) + 6, new Map()];
    for (const { station, look, px, py } of this.shown) {
      if (!stamps.has(look)) {
        const stamp = new OffscreenCanvas(2 * half * devicePixelRatio, 2 * half * devicePixelRatio);
        const brush = stamp.getContext("2d");
        brush.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, stamp.width / 2, stamp.height / 2);
        paint(brush, radius, shapeOf(station), colourOf(station.band));
        stamps.set(look, stamp.transferToImageBitmap());
      }
      pen.drawImage(stamps.get(look), Math.round(px) - half, Math.round(py) - half, 2 * half, 2 * half);
    }
  }

  drawLinks(pen) {
    const place = (station) => this.view.onScreen(this.view.project(station));
    pen.beginPath();
    for (const neighbour of this.links) {
      pen.moveTo(...place(this.selected));
      pen.lineTo(...place(neighbour));
    }
    Object.assign(pen, { strokeStyle: themed("--fill"), globalAlpha: 0.35 }).stroke();
    pen.globalAlpha = 1;
  }

  // It covers what is around, or a monitor's disc on top of an estimate would pass for the estimate's own symbol.
  drawSelected(pen, radius) {
    pen.save();
    pen.translate(...this.view.onScreen(this.view.project(this.selected)).map(Math.round));
    pen.beginPath();
    pen.arc(0, 0, radius + 7, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: themed("--card") }).fill();
    Object.assign(pen, { strokeStyle: themed("--fill"), lineWidth: 2.5 }).stroke();
    paintSymbol(pen, radius, shapeOf(this.selected), colourOf(this.selected.band));
    pen.restore();
  }
}
