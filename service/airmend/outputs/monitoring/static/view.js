// Which part of the world the map shows. It is in Web Mercator, as tiles are: the world is a square of side 1.

const MARGIN = { side: 30, top: 70, bottom: 45 };
const [SMALLEST, LARGEST_FIT, LARGEST] = [200, 2 ** 21, 2 ** 27]; // the world's width in pixels
const FURTHEST_LATITUDE = 85;
export const RADIANS = Math.PI / 180;

export const yOf = (latitude) =>
  0.5 - Math.asinh(Math.tan(Math.max(-FURTHEST_LATITUDE, Math.min(latitude, FURTHEST_LATITUDE)) * RADIANS)) / (2 * Math.PI);
export const latitudeAt = (y) => Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) / RADIANS;

export class View {
  size = SMALLEST;
  left = 0; // where the world's corner is on the canvas
  top = 0;
  middle = 0.5;
  moved = false;

  // Each station is put on the copy of the world that is nearest the network, so that the date line splits none.
  centreOn(stations) {
    const sum = (part) => stations.reduce((total, station) => total + part(station.longitude * RADIANS), 0);
    this.middle = 0.5 + Math.atan2(sum(Math.sin), sum(Math.cos)) / (2 * Math.PI);
  }

  project({ latitude, longitude }) {
    const x = 0.5 + longitude / 360;
    return { x: x - Math.round(x - this.middle), y: yOf(latitude) };
  }

  onScreen({ x, y }) {
    return [x * this.size + this.left, y * this.size + this.top];
  }

  fit(points, width, height) {
    const extent = (axis) =>
      points.reduce(([low, high], p) => [Math.min(low, p[axis]), Math.max(high, p[axis])], [Infinity, -Infinity]);
    const [[west, east], [north, south]] = [extent("x"), extent("y")];
    const [across, down] = [width - 2 * MARGIN.side, height - MARGIN.top - MARGIN.bottom];
    this.size = Math.max(Math.min(across / (east - west), down / (south - north), LARGEST_FIT), SMALLEST);
    this.left = (width - this.size * (west + east)) / 2;
    this.top = MARGIN.top + (down - this.size * (north + south)) / 2;
  }

  pan(right, down) {
    Object.assign(this, { left: this.left + right, top: this.top + down, moved: true });
  }

  // What is at (x, y) on the canvas stays there.
  zoom(wanted, x, y) {
    const factor = Math.max(SMALLEST, Math.min(this.size * wanted, LARGEST)) / this.size;
    this.size *= factor;
    this.pan((this.left - x) * (factor - 1), (this.top - y) * (factor - 1));
  }
}
