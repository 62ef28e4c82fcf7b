// The choice of a model. It is shown only if the gateway has several.

import * as api from "./api.js";
import { $, element } from "./dom.js";

let offered = null; // It is null until the gateway has answered.
let wanted;

// Gives the chosen model's description.
export const current = () => offered?.find(({ id }) => id === wanted) ?? offered?.[0] ?? {};

// Gives the name for a request, or nothing where there is no choice.
export function chosen() {
  if (!offered) return wanted;
  return offered.length > 1 ? current().id : undefined;
}

export function choose(name) {
  wanted = name ?? wanted;
  if (!offered) return;
  $("model").value = current().id;
  $("describe").hidden = !current().emotion_text;
}

// Fetches the list again, and gives the default model's description.
export async function refresh() {
  const before = offered?.map(({ id }) => id).join();
  offered = (await api.listModels()).filter(({ id, root }) => id === root); // The others are aliases.
  if (before !== offered.map(({ id }) => id).join()) {
    $("model").replaceChildren(...offered.map(({ id }) => element("option", { value: id, textContent: id })));
  }
  $("model-field").hidden = offered.length < 2;
  choose();
  return offered[0];
}

$("model").oninput = () => choose($("model").value);
