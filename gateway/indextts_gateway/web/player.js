// The player: one take's waveform and text, in which the word or sentence that is being played is marked.

import { $, clock, element } from "./dom.js";
import { allowSound, Sound } from "./sound.js";
import { segmentsOf, spansOf } from "./timing.js";
import { samplesOf } from "./wav.js";
import { Waveform } from "./waveform.js";

const waveform = new Waveform($("waveform"));
let sound = new Sound();
let spans = []; // Each timed word, or else each sentence, has its element here.
let frame = 0;
export let shown = null;
export const events = new EventTarget(); // It has a "change" whenever the player is drawn again.

export const isPlaying = () => sound.isPlaying;
export const position = () => sound.position;

// Shows a take that has `pieces`, or that is about to get them through `add`.
export function show(take, pieces = []) {
  sound.pause();
  [shown, sound] = [take, new Sound()];
  waveform.clear();
  pieces.forEach(add);
  describe();
}

export async function load(take) {
  show(take, [await samplesOf(take.wav)]);
}

export function add(piece) {
  sound.add(piece);
  waveform.add(piece);
  refresh();
}

export function play() {
  sound.play();
  refresh();
}

export function pause() {
  sound.pause();
  refresh();
}

export function toggle() {
  allowSound();
  sound.isPlaying ? pause() : play();
}

// Shows again what is known of the take, which grows while it is being made.
export function describe() {
  $("result").hidden = !shown;
  sound.isGrowing = Boolean(shown?.isGrowing);
  waveform.segments = shown ? segmentsOf(shown) : [];
  $("warnings").replaceChildren(...(shown?.warnings ?? []).map((textContent) => element("li", { textContent })));
  if (shown) showText(shown);
  refresh();
}

function showText(take) {
  const segments = segmentsOf(take);
  const whole = segments.map(({ text }) => text).join("");
  const turns = turnsOf(segments);
  $("transcript").replaceChildren();
  let place = 0;
  const showUntil = (end) => {
    while (turns.length && turns[0].place <= end) {
      const turn = turns.shift();
      $("transcript").append(whole.slice(place, turn.place), element("b", {}, `${turn.speaker || "Chosen voice"}: `));
      place = Math.max(place, turn.place);
    }
    $("transcript").append(whole.slice(place, end));
  };
  spans = spansOf(take).flatMap(({ start, text }) => {
    const found = whole.indexOf(text, place);
    if (found < 0) return [];
    const span = element("span", { onclick: () => playFrom(start) }, text);
    showUntil(found);
    $("transcript").append(span);
    place = found + text.length;
    return { span, start };
  });
  showUntil(whole.length);
}

// Gives each change of speaker, and its place in the segments' text.
function turnsOf(segments) {
  let end = 0;
  const placed = segments.map(({ speaker, text }) => ({ speaker, place: (end += text.length) - text.length }));
  return placed.filter(({ speaker }, index) => speaker !== null && speaker !== placed[index - 1]?.speaker);
}

function playFrom(seconds) {
  allowSound();
  sound.seek(seconds);
  play();
}

// Draws now, and again at each frame for as long as the sound plays.
function refresh() {
  const { position, seconds, isPlaying } = sound;
  waveform.draw(position);
  $("play").textContent = isPlaying ? "Pause" : "Play";
  $("clock").textContent = `${clock(position)} / ${clock(seconds)}`;
  Object.assign($("position"), { max: seconds, value: position, ariaValueText: clock(position) });
  const isUnderWay = isPlaying || (position > 0 && position < seconds - 0.01);
  const current = isUnderWay && spans.findLast(({ start }) => start <= position)?.span;
  if (current !== $("transcript").querySelector("[aria-current]")) {
    $("transcript").querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (current) {
      current.ariaCurrent = "true";
      $("transcript").scrollTop = current.offsetTop - $("transcript").clientHeight / 3;
    }
  }
  events.dispatchEvent(new Event("change"));
  cancelAnimationFrame(frame);
  if (isPlaying) frame = requestAnimationFrame(refresh);
}

$("play").onclick = toggle;
$("position").oninput = ({ target }) => {
  sound.seek(target.valueAsNumber);
  refresh();
};
$("waveform").onclick = ({ offsetX, target }) => shown && playFrom((offsetX / target.clientWidth) * sound.seconds);
new ResizeObserver(refresh).observe($("waveform"));
matchMedia("(prefers-color-scheme: dark)").onchange = refresh;
