// Plays one utterance, also while its pieces are still coming.

import { SAMPLE_RATE } from "./api.js";

const HEAD_START = 0.08; // These seconds keep a piece from being due before it is scheduled.
// It runs at the audio's own rate. Pieces that were each resampled would click where they join.
let context = null;

// A browser plays only what a gesture started, so each gesture that leads to sound calls this.
export function allowSound() {
  context ??= new AudioContext({ sampleRate: SAMPLE_RATE });
  context.resume();
}

export class Sound {
  pieces = [];
  isGrowing = false;
  #length = 0;
  #from = 0; // Playing began at this sample, or will.
  #scheduled = null; // It is null while paused.

  add(piece) {
    this.pieces.push(piece);
    this.#length += piece.length;
    if (this.#scheduled) this.#schedule(piece);
  }

  get seconds() {
    return this.#length / SAMPLE_RATE;
  }

  get isPlaying() {
    return Boolean(this.#scheduled) && (this.isGrowing || context.currentTime < this.#end);
  }

  // Gives the seconds played so far, which stand still while a piece is late.
  get position() {
    const played = ({ at, seconds }) => Math.min(Math.max(context.currentTime - at, 0), seconds);
    return (this.#scheduled ?? []).reduce((sum, each) => sum + played(each), this.#from / SAMPLE_RATE);
  }

  play() {
    if (!this.isGrowing && this.position > this.seconds - 0.01) this.seek(0);
    this.pause();
    this.#scheduled = [];
    let start = 0;
    for (const piece of this.pieces) {
      this.#schedule(piece.subarray(Math.max(0, this.#from - start)));
      start += piece.length;
    }
  }

  pause() {
    this.#from = Math.round(this.position * SAMPLE_RATE);
    this.#scheduled?.forEach(({ source }) => source.stop());
    this.#scheduled = null;
  }

  seek(seconds) {
    const wasPlaying = this.isPlaying;
    this.pause();
    this.#from = Math.round(Math.min(seconds, this.seconds) * SAMPLE_RATE);
    if (wasPlaying && this.#from < this.#length) this.play();
  }

  // The last piece ends at this time on the context's clock.
  get #end() {
    const last = this.#scheduled.at(-1);
    return last ? last.at + last.seconds : 0;
  }

  #schedule(piece) {
    if (!piece.length) return;
    const buffer = context.createBuffer(1, piece.length, SAMPLE_RATE);
    const channel = buffer.getChannelData(0);
    piece.forEach((sample, index) => (channel[index] = sample / 32768));
    const source = new AudioBufferSourceNode(context, { buffer });
    const now = context.currentTime;
    const at = this.#end > now ? this.#end : Math.round((now + HEAD_START) * SAMPLE_RATE) / SAMPLE_RATE;
    source.connect(context.destination);
    source.start(at);
    this.#scheduled.push({ source, at, seconds: buffer.duration });
  }
}
