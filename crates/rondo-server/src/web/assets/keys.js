// The keyboard shortcuts. An element's `data-key` is the key that presses it. In a list, `j` and `k` choose a
// `data-row`, and the other keys then go to that row.

import { isControl } from "./morph.js";
import { all, targetOf } from "./page.js";

/** Gives the position of the row that has the focus, or -1. @returns {number} */
export const chosenRow = () => all("[data-row]").findIndex((row) => row.contains(document.activeElement));

/** Chooses the row at this position, or the nearest one. @param {number} index @returns {void} */
export function chooseRow(index) {
  const rows = all("[data-row]");
  const row = rows[Math.max(0, Math.min(index, rows.length - 1))];
  if (!row) return;
  all("a.title, button.title", row)[0]?.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

/** @param {string} key @returns {HTMLElement | undefined} */
function elementFor(key) {
  const row = all("[data-row]")[chosenRow()];
  const candidates = all(`[data-key="${CSS.escape(key)}"]`);
  return candidates.find((it) => row?.contains(it)) ?? candidates.find((it) => !it.closest("[data-row]"));
}

/** @param {HTMLElement} element @returns {void} */
function press(element) {
  const field = isControl(element) ? element : all("textarea", element)[0];
  if (!field) return element.click();
  field.closest("details")?.setAttribute("open", "");
  field.focus();
}

/** @param {KeyboardEvent} event @param {import("./morph.js").Control} field @returns {void} */
function whileTyping(event, field) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    all("button:not([type=button])", field.form ?? field)[0]?.click();
  } else if (event.key === "Escape") {
    const row = chosenRow();
    if (!field.value) field.closest(".on-demand")?.removeAttribute("open");
    if (row >= 0) chooseRow(row);
    else field.blur();
  }
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing) return;
  if (isControl(target)) return whileTyping(event, target);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (document.querySelector(":popover-open") && key !== "?") return;
  const element = elementFor(key);
  const step = { j: 1, k: -1 }[key];
  if (!element && !step) return;
  event.preventDefault();
  // A key that is held down may run through a list, but must not act on all of it.
  if (element && !event.repeat) press(element);
  else if (!element && step) chooseRow(chosenRow() + step);
});

document.addEventListener("click", (event) => {
  const field = document.getElementById(targetOf(event, "[data-focus]")?.dataset.focus ?? "");
  if (!field) return;
  event.preventDefault();
  field.focus();
});

// Whoever comes back from a row's page goes on from that row.
document.addEventListener("click", (event) => {
  if (targetOf(event, "[data-row] a.title")) history.replaceState({ row: chosenRow() }, "");
});
if (history.state?.row >= 0) chooseRow(history.state.row);

document.addEventListener("toggle", (event) => targetOf(event, "#add[open]")?.querySelector("input")?.focus(), true);
