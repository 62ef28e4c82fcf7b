// The player: one take's waveform and text, in which the word that is being played is marked.

import { $, clock, element } from "./dom.js";
import { allowSound, Sound } from "./sound.js";
import { samplesOf } from "./wav.js";
import { Waveform } from "./waveform.js";

const waveform = new Waveform($("waveform"));
let sound = new Sound();
let spans = []; // Each timed word, or else each segment, has its element here.
let frame = 0;
export let shown = null;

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

// Shows again what is known of the take, which grows while it is being made.
export function describe() {
  $("result").hidden = !shown;
  sound.isGrowing = Boolean(shown?.isGrowing);
  waveform.segments = shown?.segments ?? [];
  $("warnings").replaceChildren(...(shown?.warnings ?? []).map((textContent) => element("li", { textContent })));
  if (shown) showText(shown);
  refresh();
}

// A take that an earlier release stored has no `shown`. If its markup could hide words, it shows what was spoken.
function shownOf({ shown, text, spoken }) {
  return shown ?? (/<[a-zA-Z!?]|\][([:]|\[\^|\\[a-z]|^---/.test(text) ? `${spoken} ` : text);
}

function showText({ shown, settings, words, segments }) {
  const ended = segments.map((segment) => ({ ...segment, text: shownOf(segment) }));
  const whole = ended.map(({ text }) => text).join("") || shownOf({ shown, text: settings.text, spoken: "" });
  $("transcript").replaceChildren();
  let place = 0;
  spans = (words.length ? words : ended).flatMap(({ start, end, text }) => {
    const found = whole.indexOf(text, place);
    if (found < 0) return [];
    const span = element("span", { onclick: () => playFrom(start) }, text);
    $("transcript").append(whole.slice(place, found), span);
    place = found + text.length;
    return { span, start, end };
  });
  $("transcript").append(whole.slice(place));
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
  const current = position > 0 && spans.find(({ start, end }) => start <= position && position < end)?.span;
  if (current !== $("transcript").querySelector("[aria-current]")) {
    $("transcript").querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (current) {
      current.ariaCurrent = "true";
      $("transcript").scrollTop = current.offsetTop - $("transcript").clientHeight / 3;
    }
  }
  cancelAnimationFrame(frame);
  if (isPlaying) frame = requestAnimationFrame(refresh);
}

$("play").onclick = () => {
  allowSound();
  sound.isPlaying ? pause() : play();
};
$("position").oninput = ({ target }) => {
  sound.seek(target.valueAsNumber);
  refresh();
};
$("waveform").onclick = ({ offsetX, target }) => shown && playFrom((offsetX / target.clientWidth) * sound.seconds);
new ResizeObserver(refresh).observe($("waveform"));
matchMedia("(prefers-color-scheme: dark)").onchange = refresh;
