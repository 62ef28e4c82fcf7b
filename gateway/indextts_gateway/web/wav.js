// Turns pieces of 16-bit audio into a WAV file, and back.

import { SAMPLE_RATE } from "./api.js";

const HEADER_BYTES = 44;

// Gives the chunk that the gateway puts after a whole file's samples: an ID3 tag with the text AIGC.
function tagOf(label) {
  const ascii = (text) => new TextEncoder().encode(text);
  const text = [...`\ufeffAIGC\0\ufeff${label}`].flatMap((letter) => [letter.charCodeAt(0) >> 8, letter.charCodeAt(0) & 255]);
  const length = 1 + text.length;
  const frames = [...ascii("TXXX"), 0, 0, length >> 8, length & 255, 0, 0, 1, ...text, 0];
  const tag = [...ascii("ID3"), 3, 0, 0, 0, 0, frames.length >> 7, frames.length & 127, ...frames];
  return Uint8Array.from([...ascii("id3 "), tag.length & 255, tag.length >> 8, 0, 0, ...tag]);
}

export function toWav(pieces, label) {
  const tag = label ? tagOf(label) : new Uint8Array();
  const bytes = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
  const header = new DataView(new ArrayBuffer(HEADER_BYTES));
  const tags = { 0: "RIFF", 8: "WAVEfmt ", 36: "data" };
  const longs = { 4: 36 + bytes + tag.length, 16: 16, 24: SAMPLE_RATE, 28: 2 * SAMPLE_RATE, 40: bytes };
  const shorts = { 20: 1, 22: 1, 32: 2, 34: 16 }; // These say PCM, mono, 2 bytes and 16 bits.
  for (const [at, tag] of Object.entries(tags)) new Uint8Array(header.buffer).set(new TextEncoder().encode(tag), +at);
  for (const [at, value] of Object.entries(longs)) header.setUint32(+at, value, true);
  for (const [at, value] of Object.entries(shorts)) header.setUint16(+at, value, true);
  return new Blob([header, ...pieces, tag], { type: "audio/wav" });
}

export async function samplesOf(wav) {
  const content = await wav.arrayBuffer();
  return new Int16Array(content, HEADER_BYTES, new DataView(content).getUint32(40, true) / 2); // A tag may follow.
}
