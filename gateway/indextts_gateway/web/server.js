// Watches the server: it says when that is away, and takes up what it offers whenever it is back.

import * as api from "./api.js";
import { $, showError } from "./dom.js";
import * as voices from "./voices.js";

const POLL_MS = 2000;
let isCurrent = false;

async function look() {
  if (api.isLocked) return;
  const isReady = await api.isReady();
  $("away").hidden = isReady;
  if (!isReady) return void (isCurrent = false);
  if (isCurrent && !document.querySelector(".transient")) return;
  await voices.refresh();
  document.querySelectorAll(".transient").forEach((place) => showError(place, null));
  isCurrent = true;
}

async function watch() {
  if (!document.hidden) await look().catch(() => {}); // It is tried again below.
  $("locked").hidden = !api.isLocked;
  setTimeout(watch, POLL_MS);
}

$("unlock").onclick = () => {
  api.unlock();
  isCurrent = false;
  $("locked").hidden = true;
};
addEventListener("focus", () => (isCurrent = false)); // Someone else may have changed the voices meanwhile.
watch();
