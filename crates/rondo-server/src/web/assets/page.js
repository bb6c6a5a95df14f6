// Talks to the server, and keeps the page current.

import { morph } from "./morph.js";

const PAGE_TIMEOUT_MS = 15_000;
const TOAST_MS = 6000;
const TYPING_MS = 200;
const YEAR_SECONDS = 365 * 24 * 3600;

/** The forms in which someone has changed something. A refresh leaves them alone. @type {WeakSet<Element>} */
export const editedForms = new WeakSet();
/** Counts what has outdated the requests under way, whose answers are then dropped. */
let generation = 0;
let shownAddress = address();

/** @param {{pathname: string, search: string}} [url] @returns {string} */
export function address(url = location) {
  return url.pathname + url.search;
}

/** @param {number} ms @returns {Promise<void>} */
export const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/** @param {string} selector @param {ParentNode} [within] @returns {HTMLElement[]} */
export const all = (selector, within = document) => [...within.querySelectorAll(selector)].filter(isHtml);

/** @param {unknown} node @returns {node is HTMLElement} */
const isHtml = (node) => node instanceof HTMLElement;

/** @param {Event} event @param {string} selector @returns {HTMLElement | null} */
export const targetOf = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

/**
 * Makes an element of the script's own, which updates leave in place.
 * @param {string} tag @param {string} className @param {...(string | Node)} content @returns {HTMLElement}
 */
export function local(tag, className, ...content) {
  const element = Object.assign(document.createElement(tag), { className });
  element.toggleAttribute("data-local");
  element.append(...content);
  return element;
}

/** @typedef {{response: Response, page: Document}} Answer */

/**
 * Gives `null` if the server does not answer, or if a proxy says that it does not.
 * @param {string} url @param {"poll" | "refresh" | "form"} purpose @param {RequestInit} [options]
 * @returns {Promise<Answer | null>}
 */
export async function request(url, purpose, options) {
  const staticIds = all("[data-static]").map(({ id }) => id);
  const headers = { "x-script": purpose, "x-static": url.includes("/transcript?") ? "" : staticIds.join(" ") };
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(PAGE_TIMEOUT_MS), ...options });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status >= 502 && !page.getElementById("refusal")) return null;
    document.querySelector(".offline")?.remove();
    return { response, page };
  } catch {
    return null;
  }
}

/** Drops the answers to all refreshes that are under way. @returns {void} */
export function outdateRefreshes() {
  generation += 1;
}

/**
 * Makes this page like a newer copy of it.
 * @param {Document} page @param {import("./morph.js").Rules} rules @returns {void}
 */
export function show(page, rules) {
  const focused = document.activeElement;
  const toasts = all("#messages .toast", page);
  document.title = page.title;
  const draft = draftInHand();
  morph(document.body, page.body, rules);
  const successor = focused?.isConnected ? focused : formOfDraft(draft, document)?.querySelector("textarea");
  if (successor !== document.activeElement && isHtml(successor)) successor.focus({ preventScroll: true });
  toasts.forEach(showToast);
  document.dispatchEvent(new Event("updated"));
}

/** Names the draft that has the focus. @returns {string | undefined} */
const draftInHand = () => document.activeElement?.closest("textarea")?.form?.dataset.draft;

/** @param {string | undefined} draft @param {Document} page @returns {HTMLElement | undefined} */
const formOfDraft = (draft, page) => all("form[data-draft]", page).find((form) => form.dataset.draft === draft);

/**
 * Holds back a page that lacks the box in which someone is typing. Their next letters would be taken for shortcuts.
 * @param {Document} page @returns {boolean} whether it is held back
 */
function holdBack(page) {
  const form = formOfDraft(draftInHand(), document);
  if (!form || formOfDraft(draftInHand(), page)) return false;
  if (!form.querySelector(".outdated")) form.append(local("p", "hint outdated", "This has been dealt with elsewhere."));
  return true;
}

/** A `poll` leaves the confirmation of a form to the tab that sent it. @param {"poll" | "refresh"} purpose */
export async function refresh(purpose) {
  const asked = ++generation;
  const answer = await request(address(), purpose);
  if (asked !== generation) return;
  if (!answer) return showOffline();
  const { response, page } = answer;
  if (response.redirected || [403, 404].includes(response.status)) return location.reload();
  if (!response.ok || (purpose === "poll" && holdBack(page))) return;
  shownAddress = address();
  show(page, {
    isFrozen: (element) => editedForms.has(element),
    keepsValue: (control) => control.matches("[data-filters] :focus, .menu-switch input"),
  });
}

/** @param {HTMLElement} toast @returns {void} */
export function showToast(toast) {
  for (const earlier of all("#messages .toast:not(.offline)")) if (earlier !== toast) earlier.remove();
  document.getElementById("messages")?.append(toast);
  toast.addEventListener("click", () => toast.remove());
  if (!toast.classList.contains("bad")) setTimeout(() => toast.remove(), TOAST_MS);
}

/** @returns {void} */
function showOffline() {
  if (document.querySelector(".offline")) return;
  const words = "The server does not answer, so this page may be out of date.";
  document.getElementById("messages")?.append(local("p", "toast offline", words));
}

/** The number of forms that are on their way. No poll runs beside one. */
export const sending = { count: 0 };

/** @returns {Promise<void>} */
async function poll() {
  const interval = () => Number(document.querySelector("main")?.dataset.refresh);
  while (interval() > 0) {
    await pause(interval());
    if (!document.hidden && sending.count === 0) await refresh("poll");
  }
}

/** Shows another view of this page. @param {string} url @param {"pushState" | "replaceState"} how */
function visitInPlace(url, how) {
  history[how](null, "", url);
  refresh("poll");
}

document.addEventListener("click", (event) => {
  const link = targetOf(event, "a[data-in-place]");
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visitInPlace(link.href, "pushState");
});

/** @type {ReturnType<typeof setTimeout> | undefined} */
let filterTimer;
document.addEventListener("input", (event) => {
  const form = targetOf(event, "form[data-filters]");
  if (!(form instanceof HTMLFormElement)) return;
  const given = [...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value);
  history.replaceState(null, "", `${location.pathname}${given.length > 0 ? "?" : ""}${new URLSearchParams(given)}`);
  outdateRefreshes();
  clearTimeout(filterTimer);
  filterTimer = setTimeout(() => refresh("poll"), TYPING_MS);
});

// One request searches only so many runs, and the page that found none links to the next.
document.addEventListener("updated", () => {
  const link = document.querySelector("a[data-follow-at-once]");
  if (link instanceof HTMLAnchorElement) visitInPlace(link.href, "replaceState");
});

/** Unfolds the `details` that the address points at. @returns {void} */
function revealTarget() {
  document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
}

addEventListener("hashchange", revealTarget);
addEventListener("popstate", () => address() === shownAddress || refresh("poll"));
addEventListener("pageshow", ({ persisted }) => persisted && refresh("poll"));

/** @returns {void} */
export function start() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  // biome-ignore lint/suspicious/noDocumentCookie: The Cookie Store API is missing over plain HTTP.
  document.cookie = `rondo_zone=${zone}; Path=/; Max-Age=${YEAR_SECONDS}; SameSite=Lax`;
  all("#messages .toast").forEach(showToast);
  revealTarget();
  document.dispatchEvent(new Event("updated"));
  const shownZone = document.querySelector("main")?.dataset.zone;
  if (shownZone && shownZone !== zone) refresh("poll");
  poll();
}
