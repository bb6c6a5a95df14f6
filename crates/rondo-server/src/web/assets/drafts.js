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

/** Each tab has its own drafts, so that typing in one never replaces another's. */
const tab = sessionStorage.getItem("tab") ?? crypto.getRandomValues(new Uint32Array(2)).join("-");
sessionStorage.setItem("tab", tab);

/** @param {HTMLFormElement} form @returns {string} */
const prefixOf = (form) => `${PREFIX}${document.querySelector("main")?.dataset.user} ${form.dataset.draft} `;

/** @param {string} prefix @returns {(Draft & {key: string})[]} the drafts whose keys begin so, newest first */
const stored = (prefix) =>
  Object.entries(localStorage)
    .filter(([key]) => key.startsWith(prefix))
    .map(([key, draft]) => ({ key, ...JSON.parse(draft) }))
    .sort((one, other) => other.savedAt - one.savedAt);

/** @param {HTMLFormElement} form @returns {void} */
function store(form) {
  if (!form.dataset.draft) return;
  const secrets = all("[data-secret]", form).map((control) => control.getAttribute("name"));
  const fields = fieldsOf(form).filter(([name]) => !secrets.includes(name ?? ""));
  try {
    localStorage.setItem(prefixOf(form) + tab, JSON.stringify({ fields, savedAt: Date.now() }));
    unstored.delete(form);
  } catch {
    unstored.add(form);
  }
}

/** @param {HTMLFormElement} form @returns {void} */
export function forget(form) {
  editedForms.delete(form);
  form.querySelector(".draft")?.remove();
  localStorage.removeItem(prefixOf(form) + tab);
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
  const drafts = stored(prefixOf(form));
  const own = drafts.find(({ key }) => key === prefixOf(form) + tab);
  const [shared] = drafts;
  if (own) restore(form, own);
  else if (shared && !form.querySelector(".draft")) {
    const discard = () => {
      localStorage.removeItem(shared.key);
      form.querySelector(".draft")?.remove();
    };
    const take = () => {
      discard();
      localStorage.setItem(prefixOf(form) + tab, JSON.stringify({ fields: shared.fields, savedAt: Date.now() }));
      restore(form, shared);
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

document.addEventListener("click", (event) => {
  const isLeavingADraft = targetOf(event, ".templates a") && all("#editor").some((form) => editedForms.has(form));
  if (isLeavingADraft && !confirm("Open the template? Your draft is kept, and Back returns to it."))
    event.preventDefault();
});

// What cannot be kept is worth a warning.
addEventListener("beforeunload", (event) => {
  const hasSecret = (/** @type {HTMLElement} */ form) =>
    all("[data-secret]", form).some((it) => isControl(it) && it.value !== (it.getAttribute("value") ?? ""));
  const forms = all(".app form").filter((form) => editedForms.has(form));
  if (forms.some((form) => unstored.has(form) || hasSecret(form))) event.preventDefault();
});

for (const { key, savedAt } of stored(PREFIX)) if (savedAt < Date.now() - KEPT_MS) localStorage.removeItem(key);
