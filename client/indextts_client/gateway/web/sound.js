// Plays the chunks of one utterance as they come, and turns them into a WAV file.

import { SAMPLE_RATE } from "./api.js";

const HEAD_START = 0.08; // These seconds keep a chunk from being due before it is scheduled.

export class Sound {
  pieces = [];
  length = 0;
  // The context runs at the audio's own rate. Chunks that were each resampled would click where they join.
  #context = new AudioContext({ sampleRate: SAMPLE_RATE });
  #end = 0; // The last chunk ends at this time on the context's clock.
  #scheduled = [];

  add(piece) {
    if (this.#context.state !== "closed") this.#play(piece);
    this.pieces.push(piece);
    this.length += piece.length;
  }

  get seconds() {
    return this.length / SAMPLE_RATE;
  }

  get playing() {
    return this.#context.state === "running" && this.#context.currentTime < this.#end;
  }

  // Gives the seconds played so far, which stand still while a chunk is late.
  get position() {
    const now = this.#context.currentTime;
    return this.#scheduled.reduce((sum, { at, seconds }) => sum + Math.min(Math.max(now - at, 0), seconds), 0);
  }

  silence() {
    if (this.#context.state !== "closed") this.#context.close();
  }

  wav() {
    const header = new DataView(new ArrayBuffer(44));
    const tags = { 0: "RIFF", 8: "WAVEfmt ", 36: "data" };
    const longs = { 4: 36 + 2 * this.length, 16: 16, 24: SAMPLE_RATE, 28: 2 * SAMPLE_RATE, 40: 2 * this.length };
    const shorts = { 20: 1, 22: 1, 32: 2, 34: 16 }; // These say PCM, mono, 2 bytes and 16 bits.
    for (const [at, tag] of Object.entries(tags)) new Uint8Array(header.buffer).set(new TextEncoder().encode(tag), +at);
    for (const [at, value] of Object.entries(longs)) header.setUint32(+at, value, true);
    for (const [at, value] of Object.entries(shorts)) header.setUint16(+at, value, true);
    return new Blob([header, ...this.pieces], { type: "audio/wav" });
  }

  #play(piece) {
    const buffer = this.#context.createBuffer(1, piece.length, SAMPLE_RATE);
    buffer.copyToChannel(Float32Array.from(piece, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    const now = this.#context.currentTime;
    const at = this.#end > now ? this.#end : Math.round((now + HEAD_START) * SAMPLE_RATE) / SAMPLE_RATE;
    source.connect(this.#context.destination);
    source.start(at);
    this.#end = at + buffer.duration;
    this.#scheduled.push({ at, seconds: buffer.duration });
  }
}
