// The voice card: pick a saved voice, or record or upload a clip, and save it.

import * as api from "./api.js";

const $ = (id) => document.getElementById(id);
const LONGEST_RECORDING_MS = 15000;
const SAVED = "saved:"; // This prefix keeps a name from being taken for one of the other two options.
let clip = null;
let recorder = null;

// Gives the fields of a request that choose the voice.
export async function chosenVoice() {
  const { value } = $("voice");
  if (value === "clip") return { ref_audio: await dataUrl(clip) };
  return value ? { voice: value.slice(SAVED.length) } : {};
}

function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob.slice()); // The slice drops the type, which may hold a comma.
  });
}

function show(names, value) {
  $("voice").replaceChildren(
    new Option("The server’s default", ""),
    ...(clip ? [new Option(`New: ${clip.name}`, "clip")] : []),
    ...names.map((name) => new Option(name, SAVED + name)),
  );
  $("voice").value = value;
  showActions();
}

function shownNames() {
  const values = [...$("voice").options].map((option) => option.value);
  return values.filter((value) => value.startsWith(SAVED)).map((value) => value.slice(SAVED.length));
}

function showActions() {
  $("save").hidden = $("voice").value !== "clip";
  $("delete").hidden = !$("voice").value.startsWith(SAVED);
}

function take(file) {
  clip = file;
  URL.revokeObjectURL($("preview").src);
  $("preview").src = URL.createObjectURL(clip);
  $("consent").checked = false;
  $("voice-status").textContent = "Speak with this clip now, or save it under a name.";
  show(shownNames(), "clip");
}

async function record() {
  if (recorder) return recorder.stop();
  if (!navigator.mediaDevices) throw new Error("A browser records only on localhost or over HTTPS. Upload a clip.");
  // The model copies whatever these would do to the voice.
  const untouched = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: untouched }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${error.message}`);
  });
  const limit = setTimeout(() => recorder.stop(), LONGEST_RECORDING_MS);
  recorder = new MediaRecorder(microphone);
  recorder.ondataavailable = ({ data }) => {
    clearTimeout(limit);
    microphone.getTracks().forEach((track) => track.stop());
    recorder = null;
    showRecording(false);
    take(new File([data], "your recording", { type: data.type }));
  };
  recorder.start();
  showRecording(true);
  $("voice-status").textContent = "Recording. Say a sentence or two; it stops after 15 seconds.";
}

function showRecording(recording) {
  $("record").textContent = recording ? "Stop recording" : "Record";
  $("record").classList.toggle("recording", recording);
}

async function save() {
  const folded = (name) => name.trim().normalize().toLowerCase();
  const earlier = (await api.listVoices()).find((name) => folded(name) === folded($("name").value));
  if (earlier && !confirm(`Replace the voice “${earlier}”?`)) return;
  const name = await api.saveVoice($("name").value, clip);
  clip = null;
  $("save").reset();
  show(await api.listVoices(), SAVED + name);
  $("voice-status").textContent = `Saved “${name}”.`;
  $("voice").focus();
}

async function remove() {
  const { voice } = await chosenVoice();
  if (!confirm(`Delete the voice “${voice}” for everyone?`)) return;
  await api.deleteVoice(voice);
  show(await api.listVoices(), "");
  $("voice-status").textContent = `Deleted “${voice}”.`;
  $("voice").focus();
}

function showingErrors(action) {
  return (event) => {
    event?.preventDefault();
    $("voice-error").textContent = "";
    action().catch((error) => ($("voice-error").textContent = error.message));
  };
}

$("voice").onchange = showActions;
$("upload").onclick = () => $("file").click();
$("file").onchange = () => {
  if ($("file").files.length) take($("file").files[0]);
  $("file").value = ""; // The same file can then be chosen again.
};
$("record").onclick = showingErrors(record);
$("save").onsubmit = showingErrors(save);
$("delete").onclick = showingErrors(remove);
show([], "");
showingErrors(async () => show(await api.listVoices(), $("voice").value))();
