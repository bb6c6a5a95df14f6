// This script keeps pages current and sends forms without leaving the page. All HTML comes from the server, and every
// page works without the script.

const POLL_MS = 2000;
const TRANSCRIPT_MS = 500;
const TYPING_MS = 350;
const MAX_BLOCKS = 3000;
const FOCUSABLE = "a, button, summary, input, textarea, [tabindex]";

/** The HTML that the server last sent for each live element. The element itself differs once the user unfolds it. */
const lastSent = new Map([...document.querySelectorAll("[data-live]")].map((live) => [live.id, live.outerHTML]));
/** The number of forms sent so far. An answer is dropped if another form has been sent since its request. */
let formsSent = 0;
let sending = false;

/** @param {number} ms @returns {Promise<void>} */
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/** @param {Response} response @returns {Promise<Document>} */
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/**
 * Fetches a URL, and shows the offline banner while the server does not answer.
 * @param {string} url @param {RequestInit} [options] @returns {Promise<Response | null>}
 */
async function request(url, options) {
  const response = await fetch(url, options).catch(() => null);
  document.getElementById("offline")?.toggleAttribute("hidden", response !== null && response.status < 502);
  return response;
}

/**
 * Replaces an element, and keeps the focus and the open or closed state of each `details` in it.
 * @param {Element} old @param {Element[]} fresh @returns {void}
 */
function replace(old, fresh) {
  const folds = [old, ...old.querySelectorAll("details")].filter((fold) => fold.matches("details[id]"));
  const focused = document.activeElement;
  const focusIndex = focused && old.contains(focused) ? [...old.querySelectorAll(FOCUSABLE)].indexOf(focused) : -1;
  old.replaceWith(...fresh);
  for (const fold of folds) document.getElementById(fold.id)?.toggleAttribute("open", fold.hasAttribute("open"));
  const successor = fresh[0]?.querySelectorAll(FOCUSABLE)[focusIndex];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * Replaces each live element that differs in a newer copy of the page.
 * @param {Document} page @returns {Element[]} the elements that changed
 */
function update(page) {
  const changed = [...page.querySelectorAll("[data-live]")].filter((live) => live.outerHTML !== lastSent.get(live.id));
  for (const live of changed) {
    const old = document.getElementById(live.id);
    lastSent.set(live.id, live.outerHTML);
    if (old) replace(old, [live]);
  }
  markInvalidFields();
  return changed;
}

/** @returns {void} */
function markInvalidFields() {
  for (const field of document.querySelectorAll(".field")) {
    field.querySelector("[name]")?.setAttribute("aria-invalid", String(field.querySelector(".error") !== null));
  }
}

/**
 * Puts each message of an error page beside its field, or else at the form's end.
 * @param {HTMLFormElement} form @param {Element} refusal @returns {void}
 */
function showRefusal(form, refusal) {
  for (const message of [...refusal.children]) {
    message.classList.add("refused");
    const notes = document.getElementById(`notes-${message.getAttribute("data-key")}`);
    if (notes && form.contains(notes)) notes.prepend(message);
    else (form.querySelector("#unplaced") ?? form).append(message);
  }
  markInvalidFields();
}

/**
 * Posts a form and shows the answer in place. `button` is null for a preview that typing caused, which moves no focus.
 * @param {HTMLFormElement} form @param {HTMLElement | null} button @returns {Promise<void>}
 */
async function send(form, button) {
  const sequence = ++formsSent;
  const fields = [...new FormData(form, button)].map(([name, value]) => [name, String(value)]);
  const response = await request(form.action, { method: "POST", body: new URLSearchParams(fields) });
  // A page that keeps itself current need not be loaded again, which would lose the focus.
  const staysHere = response?.url === location.href && form.closest("[data-poll]");
  if (response?.redirected && !staysHere) return location.assign(response.url);
  const page = response && (await parse(response));
  if (!page || sequence !== formsSent) return;
  for (const earlier of document.querySelectorAll(".refused")) earlier.remove();
  const refusal = page.getElementById("refusal");
  const changed = refusal ? [] : update(page);
  if (refusal) showRefusal(form, refusal);
  if (!button) return;
  const invalid = form.querySelector("[aria-invalid=true]");
  invalid?.closest("details")?.setAttribute("open", "");
  if (invalid instanceof HTMLElement) invalid.focus();
  else changed.findLast((live) => live.role === "status")?.scrollIntoView({ block: "nearest" });
}

/** Whether someone has typed into a live element, which a refresh would replace. @returns {boolean} */
function hasDraft() {
  const fields = [...document.querySelectorAll("[data-live] textarea")];
  return fields.some((field) => field instanceof HTMLTextAreaElement && field.value !== field.defaultValue);
}

/** Refreshes the live elements for as long as the page has a `data-poll`. @returns {Promise<void>} */
async function poll() {
  while (document.querySelector("[data-poll]")) {
    await pause(POLL_MS);
    const isBusy = () => sending || document.hidden || hasDraft() || getSelection()?.isCollapsed === false;
    const sequence = formsSent;
    const response = isBusy() ? null : await request(location.href, { headers: { "x-polling": "1" } });
    if (response?.redirected) return location.reload();
    const page = response?.ok && (await parse(response));
    if (page && sequence === formsSent && !isBusy()) update(page);
  }
}

/**
 * Appends a transcript's new blocks for as long as its `data-more` gives an address to fetch them from.
 * @param {HTMLElement} log @returns {Promise<void>}
 */
async function followTranscript(log) {
  while (log.dataset.more) {
    const last = log.lastElementChild;
    const response = document.hidden
      ? null
      : await request(`${log.dataset.more}?from=${last?.getAttribute("data-from") ?? 0}`);
    const piece = response?.ok && (await parse(response)).getElementById("transcript");
    const blocks = piece ? [...piece.children] : [];
    if (piece) {
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      if (last && last.textContent === blocks[0]?.textContent) log.append(...blocks.slice(1));
      else if (last && blocks.length > 0) replace(last, blocks);
      else log.append(...blocks);
      while (log.children.length > MAX_BLOCKS) log.firstElementChild?.remove();
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      Object.assign(log.dataset, { more: piece.dataset.more ?? "", empty: piece.dataset.empty });
    }
    await pause(blocks.length > 10 ? 0 : TRANSCRIPT_MS);
  }
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || submitter?.hasAttribute("data-whole-page"))
    return;
  event.preventDefault();
  if (sending || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  sending = true;
  submitter?.setAttribute("aria-busy", "true");
  await send(form, submitter).finally(() => {
    sending = false;
    submitter?.removeAttribute("aria-busy");
  });
});

/** @type {ReturnType<typeof setTimeout> | undefined} */
let typingTimer;
document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form[data-preview]");
  if (!(form instanceof HTMLFormElement)) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => sending || send(form, null), TYPING_MS);
});
document.addEventListener("submit", () => clearTimeout(typingTimer));

markInvalidFields();
poll();
const transcript = document.getElementById("transcript");
if (transcript) {
  if (!location.search) transcript.scrollTop = transcript.scrollHeight;
  followTranscript(transcript);
}
const signInForm = document.querySelector("form[data-submit-at-once]");
if (signInForm instanceof HTMLFormElement) signInForm.requestSubmit();
