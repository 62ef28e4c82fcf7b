// Speaks the text and shows the result. What users wrote reaches the page only through `textContent`.

import * as api from "./api.js";
import { Sound } from "./sound.js";
import { chosenVoice } from "./voices.js";
import { Waveform } from "./waveform.js";

const $ = (id) => document.getElementById(id);
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const EMOTIONS = ["Happy", "Angry", "Sad", "Afraid", "Disgusted", "Melancholic", "Surprised", "Calm"];
const waveform = new Waveform($("waveform"));
let sound = null;
let running = null; // While a request runs, this is its AbortController.
let frame = 0;

async function request() {
  const weights = EMOTIONS.map((name) => $(name).valueAsNumber);
  return {
    input: $("text").value,
    ...(await chosenVoice()),
    speed: $("pace").valueAsNumber,
    language: $("language").value,
    seed: $("seed").value ? $("seed").valueAsNumber : null,
    instructions: $("description").value,
    extra_params: { emo_vector: weights.some(Boolean) ? weights : null },
  };
}

async function speak(event) {
  event.preventDefault();
  stop();
  const [mine, heard] = [new AbortController(), new Sound()]; // A browser plays only what a gesture started.
  [running, sound] = [mine, heard];
  clearResult();
  const hear = (piece) => {
    heard.add(piece);
    waveform.add(piece);
    $("status").textContent = `Speaking… ${heard.seconds.toFixed(1)} s`;
    refresh();
  };
  try {
    showResult(await api.speak(await request(), hear, mine.signal));
  } catch (error) {
    if (running !== mine) return; // A newer request has the page.
    $("status").textContent = mine.signal.aborted ? "Stopped." : "Not spoken.";
    $("speech-error").textContent = mine.signal.aborted ? "" : error.message;
  }
  running = null;
  refresh();
}

function stop() {
  running?.abort();
  sound?.silence();
  $("player").pause();
}

function clearResult() {
  waveform.clear();
  $("result").hidden = true;
  $("warnings").replaceChildren();
  $("speech-error").textContent = "";
  $("status").textContent = "Waiting for the first audio…";
  refresh();
}

function showResult({ seed, warnings, segments, subtitles }) {
  const files = {
    wav: sound.wav(),
    srt: new Blob([subtitles.srt], { type: "application/x-subrip" }),
    vtt: new Blob([subtitles.vtt], { type: "text/vtt" }),
  };
  for (const [kind, file] of Object.entries(files)) {
    URL.revokeObjectURL($(`download-${kind}`).href);
    $(`download-${kind}`).href = URL.createObjectURL(file);
  }
  $("player").src = $("download-wav").href;
  waveform.segments = segments;
  $("segments").replaceChildren(...segments.map(segmentItem));
  $("warnings").replaceChildren(...warnings.map((textContent) => element("li", { textContent })));
  $("status").textContent = `${sound.seconds.toFixed(1)} s, seed ${seed}`;
  $("result").hidden = false;
}

function segmentItem({ start, text }) {
  const tenths = Math.round(start * 10);
  const clock = `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
  const parts = [element("time", { textContent: clock }), element("span", { textContent: text, dir: "auto" })];
  return element("li", {}, element("button", { type: "button", onclick: () => playFrom(start) }, ...parts));
}

function playFrom(seconds) {
  $("player").currentTime = seconds;
  $("player").play().catch(() => {}); // It is refused only if it was paused again at once.
}

// Draws now, and again at each frame for as long as anything moves.
function refresh() {
  const live = Boolean(running || sound?.playing);
  const position = live ? sound.position : $("result").hidden ? 0 : $("player").currentTime;
  const moving = live || !$("player").paused;
  waveform.draw(position);
  $("segments").querySelectorAll("button").forEach((button, index) => {
    const { start, end } = waveform.segments[index] ?? {};
    button.ariaCurrent = String(moving && start <= position && position < end);
  });
  if (!moving && document.activeElement === $("stop")) $("speak").focus();
  $("stop").disabled = !moving;
  $("status").ariaBusy = String(Boolean(running)); // A screen reader waits for the last word.
  cancelAnimationFrame(frame);
  if (moving) frame = requestAnimationFrame(refresh);
}

function showValues() {
  for (const slider of document.querySelectorAll("[type=range]")) {
    slider.previousElementSibling.textContent = slider.valueAsNumber.toFixed(2) + (slider.dataset.unit ?? "");
  }
  $("count").textContent = `${[...$("text").value].length.toLocaleString("en")} / 20,000`;
}

for (const name of EMOTIONS) {
  const slider = element("input", { type: "range", id: name, min: 0, max: 1.2, step: 0.05, value: 0 });
  const label = element("label", { htmlFor: name, textContent: name });
  $("emotions").append(element("div", { className: "slider" }, label, element("span", { ariaHidden: "true" }), slider));
}
$("reset").onclick = () => {
  EMOTIONS.forEach((name) => ($(name).value = 0));
  $("description").value = "";
  showValues();
};
$("speech").onsubmit = speak;
$("stop").onclick = stop;
$("player").onplay = () => {
  sound.silence();
  refresh();
};
$("player").onseeked = refresh;
$("waveform").onclick = ({ offsetX, target }) => {
  if (!$("result").hidden) playFrom((offsetX / target.clientWidth) * sound.seconds);
};
document.oninput = showValues;
document.onkeydown = (event) => {
  if (event.isComposing) return; // The keys belong to the input method.
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("speech").requestSubmit();
  if (event.key === "Escape") stop();
};
new ResizeObserver(refresh).observe($("waveform"));
matchMedia("(prefers-color-scheme: dark)").onchange = refresh;
showValues();
// If the server is down, the voice card says so.
api.readsEmotionText().then((reads) => ($("describe").hidden = !reads), () => {});
