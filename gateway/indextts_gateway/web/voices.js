// The voice: pick a saved one, or record or upload a clip, and save it.

import * as api from "./api.js";
import * as clips from "./clips.js";
import { $, showError } from "./dom.js";
import { recall, remember } from "./settings.js";
import * as store from "./store.js";

const SAVED = "saved:"; // This prefix keeps a name from being taken for one of the other two options.
const CHOICE = "indextts voice 1";
let names = [];
let clip = null;
let recording = null;

// Gives the voice as a `clip`, a `name`, or neither for the server's default.
export function chosen() {
  const { value } = $("voice");
  if (value === "clip") return { clip };
  return value ? { name: value.slice(SAVED.length) } : {};
}

export function choose(voice) {
  if (voice.clip) setClip(voice.clip);
  show(voice.clip ? "clip" : voice.name ? SAVED + voice.name : "");
}

export async function requestOf({ clip, name }) {
  return clip ? { ref_audio: await clips.dataUrl(clip) } : { voice: name };
}

// Fetches the list again, and says so if the chosen voice has gone from it.
export async function refresh() {
  const fetched = await api.listVoices();
  const { name } = chosen();
  const isGone = name !== undefined && !fetched.includes(name);
  if (!isGone && fetched.join("\n") === names.join("\n")) return;
  names = fetched;
  show(isGone ? "" : $("voice").value);
  if (isGone) showError($("voice-error"), new Error(`The voice “${name}” has been deleted. Choose another.`));
}

function show(value) {
  // The chosen voice is listed even while the server cannot confirm it.
  const listed = new Set([...names, ...(value.startsWith(SAVED) ? [value.slice(SAVED.length)] : [])]);
  $("voice").replaceChildren(
    new Option("The server’s default", ""),
    ...(clip ? [new Option(`New: ${clip.name}`, "clip")] : []),
    ...[...listed].map((name) => new Option(name, SAVED + name)),
  );
  $("voice").value = value === "clip" && !clip ? "" : value;
  showChoice();
}

function showChoice() {
  $("save").hidden = $("voice").value !== "clip";
  $("delete").hidden = !$("voice").value.startsWith(SAVED);
  remember(CHOICE, $("voice").value);
}

function setClip(file) {
  clip = file;
  URL.revokeObjectURL($("preview").src);
  if (clip) $("preview").src = URL.createObjectURL(clip);
  $("consent").checked = false;
  (clip ? store.put("clip", "new", clip) : store.remove("clip", "new")).catch(() => {});
}

async function take(file) {
  $("voice-status").textContent = "";
  const remark = await clips.check(file);
  choose({ clip: new File([await file.arrayBuffer()], file.name, { type: file.type }) }); // The original may move.
  $("voice-status").textContent = `${remark} Speak with it now, or save it under a name.`.trim();
}

async function record() {
  if (recording) return recording.stop();
  recording = await clips.record();
  showRecording();
  $("voice-status").textContent = `Recording. Say a sentence or two; it stops after ${clips.MOST_SECONDS} seconds.`;
  recording.clip
    .finally(() => {
      recording = null;
      showRecording();
    })
    .then(take)
    .catch((error) => showError($("voice-error"), error));
}

function showRecording() {
  $("record").textContent = recording ? "Stop recording" : "Record";
  $("record").classList.toggle("recording", Boolean(recording));
}

async function save() {
  const [saving, typed] = [clip, $("name").value];
  const folded = (name) => name.trim().normalize().toLowerCase();
  const earlier = (await api.listVoices()).find((name) => folded(name) === folded(typed));
  if (earlier && !confirm(`Replace the voice “${earlier}”?`)) return;
  const name = await api.saveVoice(typed, saving);
  names = await api.listVoices().catch(() => [...names, name]);
  $("save").reset();
  const hasNewerClip = clip !== saving;
  if (!hasNewerClip) setClip(null);
  show(hasNewerClip ? "clip" : SAVED + name);
  $("voice-status").textContent = `Saved “${name}”.`;
  $("voice").focus();
}

async function remove() {
  const { name } = chosen();
  if (!confirm(`Delete the voice “${name}” for everyone?`)) return;
  await api.deleteVoice(name).catch((error) => {
    if (error.code !== "voice_not_found") throw error;
  });
  show("");
  await refresh();
  $("voice-status").textContent = `Deleted “${name}”.`;
  $("voice").focus();
}

// Makes a handler that runs one action at a time, and shows its button as busy meanwhile.
function oneAtATime(button, action) {
  return async (event) => {
    event.preventDefault();
    if (button.ariaBusy === "true" || event.detail > 1) return;
    button.ariaBusy = "true";
    showError($("voice-error"), null);
    await action().catch((error) => showError($("voice-error"), error));
    button.ariaBusy = "false";
  };
}

$("voice").onchange = () => {
  showError($("voice-error"), null);
  showChoice();
};
$("upload").onclick = () => $("file").click();
$("file").onchange = () => {
  const [file] = $("file").files;
  showError($("voice-error"), null);
  if (file) take(file).catch((error) => showError($("voice-error"), error));
  $("file").value = ""; // The same file can then be chosen again.
};
$("record").onclick = oneAtATime($("record"), record);
$("save").onsubmit = oneAtATime($("save-button"), save);
$("delete").onclick = oneAtATime($("delete"), remove);

const [kept] = await store.all("clip").catch(() => []);
if (kept) setClip(kept);
show(recall(CHOICE) ?? "");
