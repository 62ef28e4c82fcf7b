// Turns pieces of 16-bit audio into a WAV file, and back.

import { SAMPLE_RATE } from "./api.js";

const HEADER_BYTES = 44;

export function toWav(pieces) {
  const bytes = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
  const header = new DataView(new ArrayBuffer(HEADER_BYTES));
  const tags = { 0: "RIFF", 8: "WAVEfmt ", 36: "data" };
  const longs = { 4: 36 + bytes, 16: 16, 24: SAMPLE_RATE, 28: 2 * SAMPLE_RATE, 40: bytes };
  const shorts = { 20: 1, 22: 1, 32: 2, 34: 16 }; // These say PCM, mono, 2 bytes and 16 bits.
  for (const [at, tag] of Object.entries(tags)) new Uint8Array(header.buffer).set(new TextEncoder().encode(tag), +at);
  for (const [at, value] of Object.entries(longs)) header.setUint32(+at, value, true);
  for (const [at, value] of Object.entries(shorts)) header.setUint16(+at, value, true);
  return new Blob([header, ...pieces], { type: "audio/wav" });
}

export async function samplesOf(wav) {
  return new Int16Array(await wav.arrayBuffer(), HEADER_BYTES);
}
