// The voice: pick a saved one, or record or upload a clip, and save it.

import * as api from "./api.js";
import * as clips from "./clips.js";
import { $, showError } from "./dom.js";
import { draft, isInAnotherDraft, newId, remember } from "./draft.js";
import * as models from "./models.js";
import * as store from "./store.js";

const SAVED = "saved:"; // This prefix keeps a name from being taken for one of the other two options.
const USUAL_HINT = $("voice-status").textContent;
let names = [];
let versions = new Map(); // Each name, and "" for the default voice, has what decides its sound.
let clip = null;
let recording = null;
let clipsInUse = () => [];
export const events = new EventTarget(); // It has a "change" with the server's voices' names, when they have been fetched.

// Gives the voice as a `clip`, a `name`, or neither for the server's default.
export function chosen() {
  const { value } = $("voice");
  if (value === "clip") return { clip, clipKey: draft.clipKey };
  return value ? { name: value.slice(SAVED.length) } : {};
}

export function choose(voice) {
  if (voice.clip) setClip(voice.clip, voice.clipKey ?? newId());
  showError($("voice-error"), null);
  tell(USUAL_HINT);
  show(voice.clip ? "clip" : voice.name ? SAVED + voice.name : "");
}

// Takes a function that gives the keys of the clips that takes hold.
export const setClipsInUse = (keys) => (clipsInUse = keys);
export const isClipOnlyHere = () => Boolean(clip) && !clipsInUse().includes(draft.clipKey);

// Names differ as the server folds them: upper case turns ß into SS.
const folded = (name = "") => name.normalize().toUpperCase().toLowerCase();
export const versionOf = ({ clip, name }) => (clip ? undefined : versions.get(folded(name)));

export function hasChanged({ voice, voiceVersion }) {
  return Boolean(voiceVersion && versionOf(voice)) && versionOf(voice) !== voiceVersion;
}

export async function warnIfChanged(take) {
  await refresh().catch(() => {});
  const voice = take.voice.name ? `The voice “${take.voice.name}”` : "The default voice";
  if (hasChanged(take)) showError($("voice-error"), new Error(`${voice} has been replaced or edited since that take, so it will sound different.`));
}

export async function requestOf({ clip, name }) {
  return clip ? { ref_audio: await clips.dataUrl(clip) } : { voice: name };
}

// Fetches the list again, and says so if the chosen voice has gone from it.
export async function refresh() {
  const model = await models.refresh();
  const entries = await api.listVoices();
  const fetched = entries.map(({ name }) => name);
  const named = entries.map(({ name, sha256, defaults }) => [folded(name), sha256 + JSON.stringify(defaults ?? {})]);
  versions = new Map([["", model.default_voice], ...named]);
  events.dispatchEvent(new CustomEvent("change", { detail: fetched }));
  const { name } = chosen();
  const isGone = name !== undefined && !versions.has(folded(name));
  if (!isGone && fetched.join("\n") === names.join("\n")) return;
  names = fetched;
  const spelt = name && names.find((each) => folded(each) === folded(name));
  show(isGone ? "" : spelt ? SAVED + spelt : $("voice").value);
  if (isGone) tell(USUAL_HINT);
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
  remember({ voice: $("voice").value });
}

function tell(text, replacedName) {
  $("voice-status").textContent = text;
  Object.assign($("undo"), { hidden: !replacedName, value: replacedName ?? "" });
}

function setClip(file, clipKey) {
  const earlierKey = draft.clipKey;
  clip = file;
  URL.revokeObjectURL($("preview").src);
  if (clip) $("preview").src = URL.createObjectURL(clip);
  $("consent").checked = false;
  remember({ clipKey });
  if (clip) store.put("clip", clipKey, clip).catch(() => {});
  if (earlierKey && earlierKey !== clipKey && !isInAnotherDraft(earlierKey)) store.remove("clip", earlierKey).catch(() => {});
}

// An upload is still on the disk, but a recording is nowhere else.
function mayReplaceClip() {
  return clip?.name !== clips.RECORDING || !isClipOnlyHere() || confirm("This replaces your recording, which is not saved. Go on?");
}

async function take(file) {
  tell("Checking the clip…");
  const remark = await clips.check(file).finally(() => tell(USUAL_HINT));
  choose({ clip: new File([await file.arrayBuffer()], file.name, { type: file.type }) }); // The original may move.
  tell(`${remark} Speak with it now, or save it under a name.`.trim());
}

async function record() {
  if (recording) return recording.stop();
  if (!mayReplaceClip()) return;
  recording = await clips.record();
  showRecording();
  tell(`Recording. Say a sentence or two; it stops after ${clips.MOST_SECONDS} seconds.`);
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
  const created = await api.saveVoice(typed, saving, false).then((name) => ({ name }), (error) => ({ error }));
  if (created.error && created.error.code !== "voice_exists") throw created.error;
  if (created.error && !confirm(`The ${created.error.message}. Replace it? It can be brought back.`)) return;
  const name = created.name ?? (await api.saveVoice(typed, saving, true));
  $("save").reset();
  const hasNewerClip = clip !== saving;
  if (!hasNewerClip) setClip(null, null);
  show(hasNewerClip ? "clip" : SAVED + name);
  await refresh().catch(() => {});
  created.error ? tell(`Saved “${name}”, in place of an earlier voice.`, name) : tell(`Saved “${name}”.`);
  $("voice").focus();
}

async function restore() {
  const { name } = (await (await api.restoreVoice($("undo").value)).json()).voice;
  choose({ name });
  await refresh();
  tell(`The earlier voice “${name}” is back. The server keeps the other too.`);
  $("voice").focus();
}

async function remove() {
  const { name } = chosen();
  if (!confirm(`Delete the voice “${name}” from the server, with all its earlier versions?`)) return;
  await api.deleteVoice(name).catch((error) => {
    if (error.code !== "voice_not_found") throw error;
  });
  show("");
  await refresh();
  tell(`Deleted “${name}”.`);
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
  tell(USUAL_HINT);
  showChoice();
};
$("upload").onclick = () => mayReplaceClip() && $("file").click();
$("file").onchange = () => {
  const [file] = $("file").files;
  showError($("voice-error"), null);
  if (file) take(file).catch((error) => showError($("voice-error"), error));
  $("file").value = ""; // The same file can then be chosen again.
};
$("record").onclick = oneAtATime($("record"), record);
$("save").onsubmit = oneAtATime($("save-button"), save);
$("delete").onclick = oneAtATime($("delete"), remove);
$("undo").onclick = oneAtATime($("undo"), restore);
addEventListener("beforeunload", (event) => recording && event.preventDefault());

const kept = draft.clipKey && (await store.get("clip", draft.clipKey).catch(() => null));
if (kept) setClip(kept, draft.clipKey);
show(draft.voice ?? "");
