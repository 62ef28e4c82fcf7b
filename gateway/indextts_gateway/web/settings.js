// The text and the controls: their labels, and the request that they make.

import { $, element } from "./dom.js";
import { draft, remember } from "./draft.js";
import * as models from "./models.js";

export const EMOTIONS = ["Happy", "Angry", "Sad", "Afraid", "Disgusted", "Melancholic", "Surprised", "Calm"];
const FIELDS = ["text", "pace", "language", "seed", "description", ...EMOTIONS];
export const EXAMPLE = $("text").placeholder;

export function read() {
  return { ...Object.fromEntries(FIELDS.map((id) => [id, $(id).value])), model: models.chosen() };
}

export function write(settings) {
  for (const id of FIELDS) $(id).value = settings[id] ?? $(id).value;
  models.choose(settings.model);
  changed();
}

export function resetEmotion() {
  write({ description: "", ...Object.fromEntries(EMOTIONS.map((name) => [name, 0])) });
}

// Gives the fields of a request, other than the voice.
export function requestOf(settings) {
  const weights = EMOTIONS.map((name) => Number(settings[name]));
  return {
    model: settings.model,
    input: settings.text,
    speed: Number(settings.pace),
    language: settings.language === "auto" ? null : settings.language,
    seed: settings.seed ? Number(settings.seed) : null,
    instructions: settings.description,
    extra_params: { emo_vector: weights.some(Boolean) ? weights : null },
  };
}

// Lists the settings that are not the usual ones, in words.
export function summary(settings) {
  const language = [...$("language").options].find(({ value }) => value === settings.language);
  return [
    settings.model,
    settings.pace !== "1" && `pace ${settings.pace}×`,
    language?.index > 0 && language.text,
    ...EMOTIONS.map((name) => Number(settings[name]) && `${name.toLowerCase()} ${settings[name]}`),
    settings.description && `“${settings.description}”`,
  ].filter(Boolean);
}

// Takes up a take's settings. Its seed serves the next take, and those after that are random again.
export function borrow(settings, seed) {
  remember({ isSeedBorrowed: true });
  write({ ...settings, seed });
}

export function returnSeed() {
  if (!draft.isSeedBorrowed) return;
  remember({ isSeedBorrowed: false });
  write({ seed: "" });
}

// The example is for a box in which nothing has been typed yet, and not for one that was emptied.
export function fillInExample() {
  if (!draft.hasTyped) write({ text: EXAMPLE });
}

function changed() {
  for (const slider of document.querySelectorAll(".slider input")) {
    slider.previousElementSibling.textContent = slider.valueAsNumber.toFixed(2) + (slider.dataset.unit ?? "");
  }
  $("count").textContent = `${[...$("text").value].length.toLocaleString("en")} / 20,000`;
  remember({ settings: read(), hasTyped: Boolean(draft.hasTyped || $("text").value) });
  if (draft.hasTyped) $("text").placeholder = "Type the text to speak.";
  $("seed-hint").hidden = !draft.isSeedBorrowed;
}

for (const name of EMOTIONS) {
  const slider = element("input", { type: "range", id: name, min: 0, max: 1.2, step: 0.05, value: 0, autocomplete: "off" });
  const label = element("label", { htmlFor: name, textContent: name });
  $("emotions").append(element("div", { className: "slider" }, label, element("span", { ariaHidden: "true" }), slider));
}
$("seed").oninput = () => remember({ isSeedBorrowed: false });
document.addEventListener("input", changed);
write(draft.settings ?? {});
