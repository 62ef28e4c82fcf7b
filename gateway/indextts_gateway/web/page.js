// Has the text spoken. Whatever audio comes is a take, however the request ends.

import * as api from "./api.js";
import { $, showError } from "./dom.js";
import * as models from "./models.js";
import * as player from "./player.js";
import "./scene.js";
import "./server.js";
import * as settings from "./settings.js";
import { allowSound } from "./sound.js";
import * as takes from "./takes.js";
import * as voices from "./voices.js";
import { toWav } from "./wav.js";

let running = null; // While a request runs, this is its AbortController.

async function speak(event) {
  if (event?.detail > 1 || !$("seed").reportValidity()) return;
  settings.fillInExample();
  const hasWords = /[\p{L}\p{N}]/u.test($("text").value);
  showError($("speech-error"), hasWords ? null : new Error("The text has no words to speak."));
  if (!hasWords) return;
  stop();
  allowSound();
  showError($("voice-error"), null);
  const mine = (running = new AbortController());
  showStatus("Waiting for the first audio…");
  let outcome = "Done.";
  try {
    await makeTake(mine.signal);
  } catch (error) {
    outcome = mine.signal.aborted ? "Stopped." : "Not finished.";
    if (!mine.signal.aborted) explain(error);
  }
  if (running !== mine) return; // A newer request has the page.
  running = null;
  showStatus(outcome);
}

async function makeTake(signal) {
  const take = { id: Date.now(), settings: settings.read(), voice: voices.chosen(), isGrowing: true, seconds: 0 };
  Object.assign(take, { words: [], segments: [], warnings: [] });
  const pieces = [];
  let keptSeconds = 0;
  const keep = () => {
    keptSeconds = take.seconds;
    takes.keep(Object.assign(take, { wav: toWav(pieces, take.label) }));
  };
  const onPiece = ({ seed, label, piece, words, begun, ended }) => {
    take.segments.push(...begun);
    for (const end of ended) take.segments.find((segment) => segment.end === undefined).end = end;
    if (!pieces.length) {
      settings.returnSeed();
      player.show(Object.assign(take, { seed, label }));
      player.play();
    }
    pieces.push(piece);
    take.seconds += piece.length / api.SAMPLE_RATE;
    take.words.push(...words);
    if (player.shown === take) player.add(piece);
    if (player.shown === take && words.length + begun.length + ended.length) player.describe();
    if (take.seconds > 1.5 * keptSeconds) keep(); // So most of it outlasts a reload part way.
    showStatus(`Speaking… ${take.seconds.toFixed(1)} s`);
  };
  // This is for the voice as it is now, which someone may have replaced. The speech does not wait for it.
  const noteVoice = () => {
    take.voiceVersion = voices.versionOf(take.voice);
    if (pieces.length && !take.isGrowing) keep();
  };
  if (!take.voice.clip) voices.refresh().then(noteVoice, () => {});
  const request = { ...settings.requestOf(take.settings), ...(await voices.requestOf(take.voice)) };
  request.extra_params.cuts = takes.cutsToRepeat(take.settings);
  try {
    Object.assign(take, await api.speak({ ...request, word_timestamps: models.current().word_timestamps }, onPiece, signal));
  } finally {
    take.isGrowing = false;
    if (pieces.length) keep();
    player.describe();
  }
}

function explain(error) {
  if (error.code === "voice_not_found") return voices.refresh().catch(() => showError($("voice-error"), error));
  showError($(error.param === "ref_audio" ? "voice-error" : "speech-error"), error);
}

function stop() {
  running?.abort();
  player.pause();
}

function showStatus(text) {
  $("status").textContent = text;
  $("status").ariaBusy = String(Boolean(running)); // A screen reader waits for the last word.
  showStop();
}

function showStop() {
  const isIdle = !running && !player.isPlaying();
  if (isIdle && document.activeElement === $("stop")) $("speak").focus();
  $("stop").disabled = isIdle;
}

$("speak").onclick = speak;
$("speak").disabled = false;
$("stop").onclick = stop;
$("reset").onclick = () => {
  if (!takes.isOnlyHere("description") || confirm("This also clears your description. Go on?")) settings.resetEmotion();
};
player.events.addEventListener("change", showStop);
document.onkeydown = (event) => {
  if (event.isComposing) return; // The keys belong to the input method.
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target === $("seed"))) speak();
  if (event.key === "Escape") stop();
};
