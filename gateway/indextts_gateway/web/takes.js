// The list of takes, each with its text, settings and seed, to play, download or take up again.

import { $, clock, element, showError } from "./dom.js";
import * as player from "./player.js";
import * as settings from "./settings.js";
import { allowSound } from "./sound.js";
import * as store from "./store.js";
import { subtitlesOf } from "./subtitles.js";
import { segmentsOf } from "./timing.js";
import * as voices from "./voices.js";

const TYPES = { srt: "application/x-subrip", vtt: "text/vtt" };
const rows = new Map(); // By its id, each take is here with its elements.
let marked = null; // This row shows that its take is in the player.

const all = () => [...rows.values()].map(({ take }) => take);

// Lists a take and stores it, or does so again now that it has grown.
export function keep(take) {
  list(take);
  showPlaying();
  store.put("takes", take.id, { ...take, isGrowing: false }).catch(() => {
    showError($("takes-error"), new Error("This browser cannot store the take. Download it before you leave."));
  });
}

// A row is changed in place, so that a finger or the focus on its button does not lose it.
function list(take) {
  if (!rows.has(take.id)) {
    rows.set(take.id, rowOf(take));
    $("takes").prepend(rows.get(take.id).item);
  }
  describe(rows.get(take.id));
  $("takes-card").hidden = false;
}

function rowOf(take) {
  const button = (textContent, onclick) => element("button", { type: "button", className: "quiet", textContent, onclick });
  const toggle = button("Play", () => playOrPause(take));
  const others = [
    button("Use again", () => takeUp(take)),
    button("Download", () => download(take, take.wav, "wav")),
    ...Object.entries(TYPES).map(([kind, type]) =>
      button(kind.toUpperCase(), () => download(take, new Blob([subtitlesOf(take, kind)], { type }), kind)),
    ),
    Object.assign(button("Remove", () => remove(take)), { className: "quiet end" }),
  ];
  const [facts, progress] = [element("p", { className: "hint" }), element("progress", { ariaHidden: "true", value: 0 })];
  const said = element("p", { className: "said", dir: "auto" });
  const item = element("li", {}, said, facts, progress, element("div", { className: "row" }, toggle, ...others));
  toggle.classList.add("toggle");
  return { take, item, said, facts, progress, toggle, others };
}

function describe({ take, said, facts, others }) {
  const state = take.isGrowing ? "being made" : !take.subtitles && "unfinished";
  const name = take.voice.clip?.name ?? take.voice.name ?? "default voice";
  const voice = voices.hasChanged(take) ? `${name} (changed since)` : name;
  const segments = segmentsOf(take);
  const isScene = segments[0].speaker !== null;
  const speakers = new Set(segments.map(({ speaker }) => speaker || voice));
  said.textContent = isScene ? segments.map(({ text }) => text).join("") : take.settings.text;
  const parts = [clock(take.seconds), state, [...speakers].join(", "), ...settings.summary(take.settings), `seed ${take.seed}`];
  facts.textContent = parts.filter(Boolean).join(" · ");
  others.forEach((button) => (button.disabled = Boolean(take.isGrowing)));
}

function showPlaying() {
  const row = rows.get(player.shown?.id);
  if (marked && marked !== row) mark(marked, false, 0);
  marked = row;
  if (row) mark(row, player.isPlaying(), player.position() / row.take.seconds || 0);
}

function mark({ item, toggle, progress }, isPlaying, share) {
  const label = isPlaying ? "Pause" : "Play";
  if (toggle.textContent !== label) toggle.textContent = label;
  item.ariaCurrent = isPlaying || (share > 0 && share < 0.999) ? "true" : null;
  progress.value = share;
}

async function playOrPause(take) {
  allowSound();
  if (player.shown !== take) await player.load(take);
  player.toggle();
}

// A stream's audio depends on where its chunks ended, so a take that is made again is cut as it was.
export function cutsToRepeat(wanted) {
  const isSame = (take) => JSON.stringify({ ...take.settings, seed: String(take.seed) }) === JSON.stringify(wanted);
  return all().findLast(isSame)?.cuts ?? null;
}

// Tells whether this field's text would be gone for good, because no take has it.
export function isOnlyHere(field) {
  const { value } = $(field);
  return Boolean(value.trim()) && value !== settings.EXAMPLE && !all().some((take) => take.settings[field] === value);
}

async function takeUp(take) {
  const losses = [
    isOnlyHere("text") && "your text",
    isOnlyHere("description") && "your description",
    take.voice.clip && voices.isClipOnlyHere() && "your unsaved clip",
  ].filter(Boolean);
  if (losses.length && !confirm(`This replaces ${losses.join(" and ")}, which no take has. Go on?`)) return;
  settings.borrow(take.settings, take.seed);
  voices.choose(take.voice);
  $("text").focus();
  await voices.warnIfChanged(take);
}

function download(take, file, extension) {
  const href = URL.createObjectURL(file);
  element("a", { href, download: `speech-${take.seed}-${take.id.toString(36)}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function remove(take) {
  if (!confirm("Remove this take? It cannot be brought back.")) return;
  rows.get(take.id).item.remove();
  rows.delete(take.id);
  $("takes-card").hidden = !rows.size;
  if (player.shown?.id === take.id) player.show(null);
  store.remove("takes", take.id).catch(() => {});
}

player.events.addEventListener("change", showPlaying);
voices.events.addEventListener("change", () => rows.forEach(describe));
voices.setClipsInUse(() => all().map(({ voice }) => voice.clipKey));

const stored = await store.all("takes").catch(() => []);
stored.forEach(list);
if (stored.length) await player.load(stored.at(-1)).catch(() => {});
