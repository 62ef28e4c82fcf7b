// Draws an utterance as bars, over a band for each segment.

import { SAMPLE_RATE } from "./api.js";

const BLOCK = 64; // Samples under one stored peak.
const BAR = 3; // Pixels from one bar to the next.
const LABEL = 20; // Pixels above the bars, for the segments' numbers.

export class Waveform {
  segments = [];
  #peaks = [];
  #loudest = 1;
  #length = 0;

  constructor(canvas) {
    this.canvas = canvas;
  }

  clear() {
    this.segments = [];
    this.#peaks = [];
    this.#loudest = 1;
    this.#length = 0;
  }

  add(piece) {
    for (const sample of piece) {
      const block = Math.floor(this.#length++ / BLOCK);
      this.#peaks[block] = Math.max(this.#peaks[block] ?? 0, Math.abs(sample));
      this.#loudest = Math.max(this.#loudest, this.#peaks[block]);
    }
  }

  draw(position) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    const style = getComputedStyle(this.canvas);
    const use = (colour) => (pen.fillStyle = style.getPropertyValue(colour));
    const xOf = (seconds) => (seconds * SAMPLE_RATE * width) / (this.#length || 1);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `600 12px ${style.fontFamily}`;

    this.segments.forEach(({ start, end }, index) => {
      use("--band");
      pen.fillRect(xOf(start), 0, xOf(end - start), height);
      use("--accent");
      pen.fillRect(xOf(start), 0, xOf(end - start), 2);
      if (xOf(end - start) > 26) pen.fillText(index + 1, xOf(start) + 6, 17);
    });
    const colours = [use("--accent"), use(this.#length ? "--wave" : "--line")];
    for (let x = 0; x < width; x += BAR) {
      const [from, to] = [x, x + BAR].map((edge) => Math.floor((edge * this.#peaks.length) / width));
      const peak = this.#peaks.slice(from, Math.max(to, from + 1)).reduce((a, b) => Math.max(a, b), 0);
      const bar = Math.max(2, (peak / this.#loudest) * (height - 2 * LABEL));
      pen.fillStyle = colours[x < xOf(position) ? 0 : 1];
      pen.fillRect(x, (height - bar) / 2, BAR - 1, bar);
    }
  }
}
