// The gateway's routes. They are relative, so the page also works under a proxy's prefix.

export const SAMPLE_RATE = 22050;

// After a refusal of the key, each call would make the browser ask for it again. So none is sent until `unlock`.
export let isLocked = false;
export const unlock = () => (isLocked = false);
const needsKey = () => Object.assign(new Error("The API key is missing or wrong."), { isTransient: true });
const unreachable = (message) => Object.assign(new Error(message), { isTransient: true });

async function call(path, options) {
  if (isLocked) throw needsKey();
  // The address starts from `location`, because fetch refuses an address that still has a password in it.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError" ? error : unreachable("The server does not answer.");
  });
  isLocked ||= response.status === 401;
  if (response.status === 401) throw needsKey();
  if (!response.ok) throw failure((await response.json().catch(() => null))?.error, response.status);
  return response;
}

// The API's messages start with a field's name, for which the page has plainer words.
function failure({ message, code, param } = {}, status = 0) {
  if (code === "unavailable" || status === 502) return unreachable("The server is not ready. Try again in a moment.");
  const plain = message?.replace(/^(ref_audio|audio_sample|audio)\b/, "The clip").replace(/^(input|text)\b/, "The text");
  return Object.assign(new Error(plain ?? `The server answered ${status}.`), { code, param });
}

export function isReady() {
  return call("health", { signal: AbortSignal.timeout(6000) }).then(Boolean, () => false);
}

export async function listModels() {
  return (await (await call("v1/models")).json()).data;
}

export async function listVoices() {
  return (await (await call("v1/audio/voices")).json()).uploaded_voices;
}

async function post(path, fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  return (await call(path, { method: "POST", body })).json();
}

export function checkClip(clip) {
  return post("v1/audio/voices/check", { audio_sample: clip });
}

export async function saveVoice(name, clip, replace) {
  return (await post("v1/audio/voices", { name, audio_sample: clip, consent: "confirmed on the web page", replace })).voice.name;
}

export function restoreVoice(name) {
  return call(`v1/audio/voices/${encodeURIComponent(name)}/restore`, { method: "POST" });
}

export function deleteVoice(name) {
  return call(`v1/audio/voices/${encodeURIComponent(name)}`, { method: "DELETE" });
}

// Calls `onPiece` with the seed, the label and each piece of audio, segments or words, and returns the details that come last.
export async function speak(request, onPiece, signal) {
  const body = JSON.stringify({ ...request, response_format: "pcm", sample_rate: SAMPLE_RATE, stream_format: "sse" });
  const headers = { "Content-Type": "application/json" };
  const response = await call("v1/audio/speech", { method: "POST", headers, body, signal });
  const seed = Number(response.headers.get("X-Seed"));
  const label = response.headers.get("X-AIGC");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined) throw unreachable("The connection was lost.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const event = JSON.parse(line.slice("data:".length));
      if (event.error) throw failure(event.error);
      if (event.details) return event.details;
      const piece = new Int16Array(Uint8Array.from(atob(event.audio), (byte) => byte.charCodeAt(0)).buffer);
      onPiece({ seed, label, piece, words: event.words ?? [], begun: event.begun ?? [], ended: event.ended ?? [] });
    }
  }
}
