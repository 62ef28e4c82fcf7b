// Builds and finds elements. What users wrote reaches the page only as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// A transient error is cleared once the server is back.
export function showError(place, error) {
  place.textContent = error?.message ?? "";
  place.classList.toggle("transient", Boolean(error?.isTransient));
}
