// Writes subtitles for a take that was cut short, as the server sends its own only at the end.

import { segmentsOf, sentencesOf } from "./timing.js";

const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };
const ESCAPES = {
  vtt: (text) => text.replace(/[&<>]/g, (mark) => ENTITIES[mark]),
  // SRT has no escapes, so what a player would take for markup becomes its full-width twin.
  srt: (text) => text.replace(/[<>{}\\]|&(?=#?\w+;)/g, (mark) => String.fromCharCode(mark.charCodeAt(0) + 0xfee0)),
};

export function subtitlesOf(take, kind) {
  if (take.subtitles) return take.subtitles[kind];
  const stamp = (seconds) => new Date(Math.round(1000 * seconds)).toISOString().slice(11, 23).replace(".", kind === "srt" ? "," : ".");
  const heard = segmentsOf(take).flatMap(sentencesOf).filter(({ start }) => start < take.seconds);
  const cues = heard.map(({ text, speaker, start, end }, index) => {
    const times = `${stamp(start)} --> ${stamp(Math.min(end, take.seconds))}`;
    const voice = speaker && kind === "vtt" ? `<v ${ESCAPES.vtt(speaker)}>` : "";
    return `${index + 1}\n${times}\n${voice}${ESCAPES[kind](text.replace(/\s+/g, " "))}\n\n`;
  });
  return (kind === "vtt" ? "WEBVTT\n\n" : "") + cues.join("");
}
