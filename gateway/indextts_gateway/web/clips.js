// Gets a clip of a voice from the microphone, and says at once whether the server could use one.

import * as api from "./api.js";

const MOST_BYTES = 25_000_000;
const LEAST_SECONDS = 1;
export const MOST_SECONDS = 15;
export const RECORDING = "your recording";

// Returns what to tell the user about a clip that can be used, and throws for one that cannot.
export async function check(file) {
  if (file.size > MOST_BYTES) {
    throw new Error(`“${file.name}” has ${Math.round(file.size / 1e6)} MB, and 25 MB is the most. Cut out 15 seconds of it.`);
  }
  const decoded = await new OfflineAudioContext(1, 1, 8000).decodeAudioData(await file.arrayBuffer()).catch(() => null);
  const seconds = decoded?.duration;
  if (seconds < LEAST_SECONDS) {
    throw new Error(`“${file.name}” lasts only ${Math.floor(100 * seconds) / 100} seconds. A voice needs at least 1 second.`);
  }
  // The server reads formats that a browser may not, and only it knows what it would refuse.
  const { warnings, refusal } = await api.checkClip(file).catch((error) => ({ refusal: error }));
  if (refusal?.isTransient) return "The server is away, so the clip has not been checked yet.";
  if (refusal && !decoded) throw new Error(`“${file.name}” is not a sound file with speech. Choose a recording, such as a WAV or an MP3.`);
  if (refusal) throw refusal;
  return warnings.map((warning) => `${warning[0].toUpperCase()}${warning.slice(1)}.`).join(" ");
}

// Starts recording. Returns a function that stops it, and a promise of the clip.
export async function record() {
  if (!navigator.mediaDevices) throw new Error("A browser records only on localhost or over HTTPS. Upload a clip.");
  // The model copies whatever these would do to the voice.
  const untouched = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: untouched }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${error.message}`);
  });
  const recorder = new MediaRecorder(microphone);
  const limit = setTimeout(() => recorder.stop(), 1000 * MOST_SECONDS);
  const clip = new Promise((resolve) => {
    recorder.ondataavailable = ({ data }) => {
      clearTimeout(limit);
      microphone.getTracks().forEach((track) => track.stop());
      resolve(new File([data], RECORDING, { type: data.type }));
    };
  });
  recorder.start();
  return { stop: () => recorder.stop(), clip };
}

export function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob.slice()); // The slice drops the type, which may hold a comma.
  });
}
