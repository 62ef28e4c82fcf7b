// Keeps takes, and each draft's unsaved clip, in the browser's own database.

const VERSION = 1;

const settled = (request, event) =>
  new Promise((resolve, reject) => {
    request[event] = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

let database = null;

async function open() {
  const opening = indexedDB.open("indextts", VERSION);
  opening.onupgradeneeded = () => ["takes", "clip"].forEach((name) => opening.result.createObjectStore(name));
  return settled(opening, "onsuccess");
}

async function using(name, mode, act) {
  const transaction = (await (database ??= open())).transaction(name, mode);
  const request = act(transaction.objectStore(name));
  await settled(transaction, "oncomplete");
  return request.result;
}

export const all = (name) => using(name, "readonly", (store) => store.getAll());
export const get = (name, key) => using(name, "readonly", (store) => store.get(key));
export const put = (name, key, value) => using(name, "readwrite", (store) => store.put(value, key));
export const remove = (name, key) => using(name, "readwrite", (store) => store.delete(key));
