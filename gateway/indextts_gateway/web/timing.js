// Says when each piece of a take's text is heard: by its words' times, and by estimate where it has none yet.

const USUAL_PACE = 15; // So many letters are said in a second, until the take itself tells.
const UNSPACED = /[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]/gu; // Each of these takes as long as three letters.
const SENTENCES = new Intl.Segmenter(undefined, { granularity: "sentence" });

const lengthOf = (text) => text.trim().length + 2 * (text.match(UNSPACED)?.length ?? 0);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

// A take that an earlier release stored has no `shown`. If its markup could hide words, it shows what was spoken.
function shownOf({ shown, text, spoken }) {
  return shown ?? (/<[a-zA-Z!?]|\][([:]|\[\^|\\[a-z]|^---/.test(text) ? `${spoken} ` : text);
}

// Gives the segments that have begun, with an estimate for the end of one that is not all there.
// Each has a `speaker` only if there are several.
export function segmentsOf({ segments, settings, seconds }) {
  const begun = segments.length ? segments : [{ start: 0, text: settings.text, spoken: "" }];
  const hasSeveral = new Set(begun.map(({ voice }) => voice)).size > 1;
  const known = begun.map((segment) => ({ ...segment, text: shownOf(segment), speaker: hasSeveral ? segment.voice : null }));
  const ended = known.filter(({ end }) => end !== undefined);
  const pace = sum(ended.map(({ text }) => lengthOf(text))) / sum(ended.map(({ start, end }) => end - start));
  const endOf = ({ start, text }) => start + lengthOf(text) / (pace || USUAL_PACE * Number(settings.pace));
  return known.map((segment) => ({ ...segment, end: segment.end ?? Math.max(endOf(segment), seconds) }));
}

// Shares a segment's time among its sentences, by their length.
export function sentencesOf({ text, start, end, speaker }) {
  const sentences = [...SENTENCES.segment(text)].map(({ segment }) => segment.trim()).filter(Boolean);
  const secondsEach = (end - start) / sum(sentences.map(lengthOf));
  let time = start;
  return sentences.map((text) => ({ text, speaker, start: time, end: (time += lengthOf(text) * secondsEach) }));
}

// Gives the timed words, and after the last of them the sentences.
export function spansOf(take) {
  const timedUntil = take.words.at(-1)?.start ?? -1;
  return [...take.words, ...segmentsOf(take).filter(({ start }) => start > timedUntil + 0.001).flatMap(sentencesOf)];
}
