// Keeps what is typed into a `data-draft` form until it is saved or discarded. The tab in which it was typed gets it
// back at once, and any other tab is offered it. Credentials are never kept.
//
// A draft has the hidden fields too. It is therefore saved against the revision that it began from, and cannot
// overwrite a later one.

import { isControl } from "./morph.js";
import { all, editedForms, local, outdateRefreshes, refresh, targetOf } from "./page.js";

const PREFIX = "draft ";
const KEPT_MS = 30 * 24 * 3600 * 1000;

/** @typedef {{fields: string[][], savedAt: number}} Draft */

/** The fields of each form as the server gave them. @type {WeakMap<HTMLFormElement, string>} */
const untouched = new WeakMap();
/** The forms whose draft the browser had no room for. @type {WeakSet<Element>} */
const unstored = new WeakSet();

/** @param {HTMLFormElement} form @param {HTMLElement | null} [button] @returns {string[][]} */
export const fieldsOf = (form, button) => [...new FormData(form, button)].map(([name, value]) => [name, String(value)]);

/** @param {HTMLFormElement} form @returns {string} */
const keyOf = (form) => `${PREFIX}${document.querySelector("main")?.dataset.user} ${form.dataset.draft}`;

/** @param {Storage} storage @param {string} key @returns {Draft | null} */
const read = (storage, key) => JSON.parse(storage.getItem(key) ?? "null");

/** @param {HTMLFormElement} form @returns {void} */
function store(form) {
  if (!form.dataset.draft) return;
  const secrets = all("[data-secret]", form).map((control) => control.getAttribute("name"));
  const fields = fieldsOf(form).filter(([name]) => !secrets.includes(name ?? ""));
  try {
    const draft = JSON.stringify({ fields, savedAt: Date.now() });
    for (const storage of [sessionStorage, localStorage]) storage.setItem(keyOf(form), draft);
    unstored.delete(form);
  } catch {
    unstored.add(form);
  }
}

/** @param {HTMLFormElement} form @returns {void} */
export function forget(form) {
  editedForms.delete(form);
  form.querySelector(".draft")?.remove();
  const own = sessionStorage.getItem(keyOf(form));
  sessionStorage.removeItem(keyOf(form));
  // The shared copy may be the draft of another tab.
  if (own === localStorage.getItem(keyOf(form))) localStorage.removeItem(keyOf(form));
}

/** @param {string} label @param {() => void} act @returns {HTMLElement} */
function button(label, act) {
  const element = Object.assign(local("button", "small", label), { type: "button" });
  element.addEventListener("click", act);
  return element;
}

/** @param {HTMLFormElement} form @param {...(string | Node)} content @returns {void} */
function tell(form, ...content) {
  form.querySelector(".draft")?.remove();
  if (!form.matches(".answer, .pair")) form.prepend(local("p", "note draft", ...content));
}

/** @param {HTMLFormElement} form @param {Draft} draft @returns {void} */
function restore(form, { fields }) {
  const values = new URLSearchParams(fields);
  for (const control of all("[name]:not([data-secret])", form).filter(isControl)) {
    if (control instanceof HTMLInputElement && control.type === "checkbox") control.checked = values.has(control.name);
    else control.value = values.get(control.name) ?? control.value;
  }
  editedForms.add(form);
  form.closest("details")?.setAttribute("open", "");
  const discard = () => {
    forget(form);
    refresh("poll");
  };
  tell(form, "Your unsaved draft is back.", button("Discard it", discard));
  form.dispatchEvent(new CustomEvent("restored", { bubbles: true, detail: fields }));
}

/** @param {HTMLFormElement} form @returns {void} */
function lookForDraft(form) {
  const key = keyOf(form);
  const own = read(sessionStorage, key);
  const shared = read(localStorage, key);
  if (own) restore(form, own);
  else if (shared && !form.querySelector(".draft")) {
    const take = () => {
      sessionStorage.setItem(key, JSON.stringify(shared));
      restore(form, shared);
    };
    const discard = () => {
      localStorage.removeItem(key);
      forget(form);
    };
    const time = new Date(shared.savedAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    tell(form, `You have an unsaved draft from ${time}.`, button("Restore it", take), button("Discard it", discard));
  }
}

/** Notes that a form holds something which is not saved. @param {HTMLFormElement} form @returns {void} */
export function keep(form) {
  editedForms.add(form);
  store(form);
}

document.addEventListener("input", (event) => {
  const form = targetOf(event, "form[method=post]");
  if (!(form instanceof HTMLFormElement)) return;
  if (!editedForms.has(form)) outdateRefreshes();
  if (JSON.stringify(fieldsOf(form)) === untouched.get(form)) forget(form);
  else keep(form);
});

document.addEventListener("updated", () => {
  for (const form of all("form[method=post]:has([name]:not([type=hidden]))")) {
    if (!(form instanceof HTMLFormElement) || editedForms.has(form)) continue;
    untouched.set(form, JSON.stringify(fieldsOf(form)));
    if (form.dataset.draft) lookForDraft(form);
  }
});

document.addEventListener("click", (event) => {
  const form = targetOf(event, "[data-discard]")?.closest("form");
  if (!form || !editedForms.has(form)) return;
  if (confirm("Discard your changes?")) forget(form);
  else event.preventDefault();
});

// What cannot be kept is worth a warning.
addEventListener("beforeunload", (event) => {
  const hasSecret = (/** @type {HTMLElement} */ form) =>
    all("[data-secret]", form).some((it) => isControl(it) && it.value !== (it.getAttribute("value") ?? ""));
  const forms = all("form[data-draft]").filter((form) => editedForms.has(form));
  if (forms.some((form) => unstored.has(form) || hasSecret(form))) event.preventDefault();
});

for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
  if ((read(localStorage, key)?.savedAt ?? 0) < Date.now() - KEPT_MS) localStorage.removeItem(key);
}
