// The gateway's routes. They are relative, so the page also works under a proxy's prefix.

export const SAMPLE_RATE = 22050;

async function call(path, options) {
  // The address starts from `location`, because fetch refuses an address that still has a password in it.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The gateway does not answer.");
  });
  if (!response.ok) {
    const body = await response.json().catch(() => null);
    throw new Error(body?.error?.message ?? `The gateway answered ${response.status}.`);
  }
  return response;
}

export async function readsEmotionText() {
  return (await (await call("v1/models/indextts")).json()).emotion_text;
}

export async function listVoices() {
  return (await (await call("v1/audio/voices")).json()).voices;
}

export async function saveVoice(name, clip) {
  const body = new FormData();
  body.set("name", name);
  body.set("audio_sample", clip);
  body.set("consent", "confirmed on the web page");
  return (await (await call("v1/audio/voices", { method: "POST", body })).json()).voice.name;
}

export function deleteVoice(name) {
  return call(`v1/audio/voices/${encodeURIComponent(name)}`, { method: "DELETE" });
}

// Gives each chunk to `hear` as an Int16Array, and returns the details that come last.
export async function speak(request, hear, signal) {
  const body = JSON.stringify({ ...request, response_format: "pcm", sample_rate: SAMPLE_RATE, stream_format: "sse" });
  const headers = { "Content-Type": "application/json" };
  const response = await call("v1/audio/speech", { method: "POST", headers, body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The speech was cut off.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const event = JSON.parse(line.slice("data:".length));
      if (event.error) throw new Error(event.error.message);
      if (event.details) return event.details;
      hear(new Int16Array(Uint8Array.from(atob(event.audio), (byte) => byte.charCodeAt(0)).buffer));
    }
  }
}
