// The list of takes, each with its text, settings and seed, to play, download or take up again.

import { $, clock, element, showError } from "./dom.js";
import * as player from "./player.js";
import * as settings from "./settings.js";
import { allowSound } from "./sound.js";
import * as store from "./store.js";
import * as voices from "./voices.js";

const TYPES = { srt: "application/x-subrip", vtt: "text/vtt" };
const rows = new Map();

// Lists a take and stores it, or does so again now that it has grown.
export function keep(take) {
  list(take);
  store.put("takes", take.id, { ...take, isGrowing: false }).catch(() => {
    showError($("takes-error"), new Error("This browser cannot store the take. Download it before you leave."));
  });
}

function list(take) {
  const earlier = rows.get(take.id);
  const row = rowOf(take);
  rows.set(take.id, row);
  earlier ? earlier.replaceWith(row) : $("takes").prepend(row);
  $("takes-card").hidden = false;
}

function rowOf(take) {
  const state = take.isGrowing ? "being made" : !take.subtitles && "unfinished";
  const voice = take.voice.clip?.name ?? take.voice.name ?? "default voice";
  const facts = [clock(take.seconds), state, voice, ...settings.summary(take.settings), `seed ${take.seed}`];
  const button = (textContent, act) =>
    element("button", { type: "button", className: "quiet", textContent, disabled: take.isGrowing, onclick: () => act(take) });
  const subtitles = take.subtitles ? Object.keys(TYPES) : [];
  return element(
    "li",
    {},
    element("p", { className: "said", dir: "auto", textContent: take.settings.text }),
    element("p", { className: "hint", textContent: facts.filter(Boolean).join(" · ") }),
    element(
      "div",
      { className: "row" },
      button("Play", play),
      button("Use again", takeUp),
      button("Download", () => download(take, take.wav, "wav")),
      ...subtitles.map((kind) =>
        button(kind.toUpperCase(), () => download(take, new Blob([take.subtitles[kind]], { type: TYPES[kind] }), kind)),
      ),
      Object.assign(button("Remove", remove), { className: "quiet end" }),
    ),
  );
}

async function play(take) {
  allowSound();
  await player.load(take);
  player.play();
}

function takeUp(take) {
  settings.write({ ...take.settings, seed: take.seed });
  voices.choose(take.voice);
  $("text").focus();
}

function download(take, file, extension) {
  const href = URL.createObjectURL(file);
  element("a", { href, download: `speech-${take.seed}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function remove(take) {
  if (!confirm("Remove this take? It cannot be brought back.")) return;
  rows.get(take.id).remove();
  rows.delete(take.id);
  $("takes-card").hidden = !rows.size;
  if (player.shown?.id === take.id) player.show(null);
  store.remove("takes", take.id).catch(() => {});
}

const stored = await store.all("takes").catch(() => []);
stored.forEach(list);
if (stored.length) await player.load(stored.at(-1)).catch(() => {});
