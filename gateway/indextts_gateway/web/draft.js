// Remembers what a tab holds that is no take yet. Each tab has a draft of its own, and a new tab takes up
// that of a closed one, so that no tab's text replaces another's.

const PREFIX = "indextts draft 2 ";
const OWN = "indextts own draft";
const [FIRST_SETTINGS, FIRST_VOICE] = ["indextts draft 1", "indextts voice 1"]; // Before 0.3.0, all tabs shared these.
const CRASHED_MS = 10 * 60_000; // An open tab signs its draft far more often than this.
const SIGN_MS = 60_000;

export const newId = () => `${Date.now()}-${Math.random().toString(36).slice(2)}`;
const key = PREFIX + newId();

// A browser may refuse storage, and the page then works without a memory.
function attempt(act) {
  try {
    return act();
  } catch {
    return null;
  }
}

const recall = (name) => attempt(() => JSON.parse(localStorage.getItem(name)));
const forget = (name) => attempt(() => localStorage.removeItem(name));
const isClosed = ({ isOpen, signed }) => !isOpen || Date.now() - signed > CRASHED_MS;

// Gives the other tabs' drafts, the newest first.
function others() {
  const names = (attempt(() => Object.keys(localStorage)) ?? []).filter((name) => name.startsWith(PREFIX) && name !== key);
  return names.map((name) => ({ signed: 0, ...recall(name), key: name })).sort((one, other) => other.signed - one.signed);
}

function takeUp() {
  const [drafts, shared] = [others(), recall(FIRST_SETTINGS)];
  const first = shared && { settings: shared, voice: recall(FIRST_VOICE), clipKey: "new" };
  const found = attempt(() => JSON.parse(sessionStorage.getItem(OWN))) ?? first ?? drafts.find(isClosed) ?? drafts[0] ?? {};
  if (found === first) [FIRST_SETTINGS, FIRST_VOICE].forEach(forget);
  const addsNothing = ({ settings, clipKey }) =>
    ["", found.settings?.text].includes(settings?.text ?? "") && (!clipKey || clipKey === found.clipKey);
  drafts.filter((each) => isClosed(each) && addsNothing(each)).forEach((each) => forget(each.key));
  return found;
}

export const draft = takeUp();

export function remember(changes) {
  const json = JSON.stringify(Object.assign(draft, { isOpen: true }, changes, { signed: Date.now() }));
  attempt(() => sessionStorage.setItem(OWN, json));
  attempt(() => localStorage.setItem(key, json));
}

export const isInAnotherDraft = (clipKey) => others().some((each) => each.clipKey === clipKey);

remember({});
setInterval(() => remember({}), SIGN_MS);
addEventListener("pageshow", () => remember({}));
addEventListener("pagehide", () => remember({ isOpen: false }));
