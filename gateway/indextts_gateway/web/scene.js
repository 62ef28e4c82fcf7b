// Writes a scene: it gives the selected words, or a whole line, a speaker and a feeling.

import { $ } from "./dom.js";
import { EMOTIONS } from "./settings.js";
import * as voices from "./voices.js";

const DIRECTED = /^<(voice|emotion) name="[^"]*">((?:(?!<\/\1>)[^])*)<\/\1>$/;
const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

function within(tag, name, words) {
  return name ? `<${tag} name="${name.replace(/[&<>"]/g, (mark) => ENTITIES[mark])}">${words}</${tag}>` : words;
}

function direct() {
  const box = $("text");
  let { selectionStart: start, selectionEnd: end } = box;
  if (start === end) {
    start = box.value.slice(0, start).lastIndexOf("\n") + 1;
    end = `${box.value}\n`.indexOf("\n", end);
  }
  let words = box.value.slice(start, end);
  while (DIRECTED.test(words)) words = words.match(DIRECTED)[2]; // New direction takes the place of the old.
  const text = within("voice", $("speaker").value, within("emotion", $("feeling").value, words));
  box.focus();
  box.setSelectionRange(start, end);
  document.execCommand("insertText", false, text); // Unlike a new value, this can be undone.
  if (!words && text) box.selectionEnd = start + text.indexOf("</"); // The words are yet to be typed.
}

voices.events.addEventListener("change", ({ detail: names }) => {
  const { value, options } = $("speaker");
  if ([...options].slice(1).map((option) => option.value).join("\n") === names.join("\n")) return;
  $("speaker").replaceChildren(options[0], ...names.map((name) => new Option(name, name)));
  $("speaker").value = names.includes(value) ? value : "";
});
$("speaker").append(new Option("The chosen voice", ""));
$("feeling").append(new Option("As set", ""), ...[...EMOTIONS, "Neutral"].map((name) => new Option(name, name.toLowerCase())));
$("direct").onclick = direct;
