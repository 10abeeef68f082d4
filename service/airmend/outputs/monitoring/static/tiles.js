// Map tiles, if the operator has named a source of them.

const TILE_PX = 256;
const DEEPEST_ZOOM = 18;
const MOST_KEPT = 300;

export class Tiles {
  #images = new Map();

  constructor(url, onLoad) {
    Object.assign(this, { url, onLoad });
  }

  // False unless some tile could be drawn.
  draw(pen, { size, left, top }, width, height) {
    const zoom = Math.max(0, Math.min(Math.round(Math.log2(size / TILE_PX)), DEEPEST_ZOOM));
    const [across, side] = [2 ** zoom, size / 2 ** zoom];
    let drawn = false;
    for (let row = Math.max(0, Math.floor(-top / side)); row < across && top + row * side < height; row++) {
      for (let column = Math.floor(-left / side); left + column * side < width; column++) {
        const image = this.#image(zoom, ((column % across) + across) % across, row);
        if (!image.complete || !image.naturalWidth) continue;
        // Whole pixels leave no seams.
        pen.drawImage(image, Math.floor(left + column * side), Math.floor(top + row * side), side + 1, side + 1);
        drawn = true;
      }
    }
    return drawn;
  }

  #image(z, x, y) {
    const src = this.url.replaceAll("{z}", z).replaceAll("{x}", x).replaceAll("{y}", y);
    // Tile servers ask who is using them. They learn the page's origin, and never the picked station.
    const image = this.#images.get(src) ?? Object.assign(new Image(), { referrerPolicy: "origin", onload: this.onLoad, src });
    this.#images.delete(src); // so that the map's first entry is the one used longest ago
    this.#images.set(src, image);
    if (this.#images.size > MOST_KEPT) this.#images.delete(this.#images.keys().next().value);
    return image;
  }
}
