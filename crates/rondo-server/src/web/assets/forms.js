// Sends forms, and shows what became of each where the person is looking.

import { fieldsOf, forget, keep } from "./drafts.js";
import { chooseRow, chosenRow } from "./keys.js";
import { isControl } from "./morph.js";
import {
  address,
  all,
  editedForms,
  local,
  outdateRefreshes,
  refresh,
  request,
  sending,
  show,
  showToast,
  targetOf,
} from "./page.js";

const FORM_TIMEOUT_MS = 60_000;
const TYPING_MS = 350;
/** After an action, no other is taken for this long. A double click's second half may land on a new button. */
const REST_MS = 600;
/** For this long, sending a form again counts as repeating a request that got no answer. */
const RETRY_MS = 5 * 60_000;

/** The address to which each unanswered form was sent. The server acts once on each. @type {Map<string, string>} */
const unanswered = new Map();
/** @type {Set<HTMLFormElement>} */
const underWay = new Set();
/** Counts what has outdated the previews under way. */
let generation = 0;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let typingTimer;

/** @returns {number} */
const restLeft = () => Number(sessionStorage.getItem("rest until")) - Date.now();

/** @param {number} ms @returns {void} */
function rest(ms) {
  sessionStorage.setItem("rest until", String(Date.now() + ms));
  showRest();
}

/** @returns {void} */
function showRest() {
  const left = restLeft();
  for (const button of document.querySelectorAll("button")) {
    const isResting = button.form?.method === "post" && (left > 0 || underWay.has(button.form));
    button.ariaDisabled = isResting ? "true" : null;
  }
  if (left > 0) setTimeout(showRest, left);
}

/** @param {string} url @param {string[][]} fields @returns {Promise<import("./page.js").Answer | null>} */
function post(url, fields) {
  const options = { method: "POST", body: new URLSearchParams(fields), signal: AbortSignal.timeout(FORM_TIMEOUT_MS) };
  return request(url, "form", options);
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button @returns {Promise<void>} */
async function send(form, button) {
  const fields = fieldsOf(form, button);
  const identity = JSON.stringify([form.action.replace(/request=\w+/, ""), fields]);
  const url = unanswered.get(identity) ?? form.action;
  const answer = await post(url, fields);
  clearFailures(form);
  if (!answer) {
    unanswered.set(identity, url);
    setTimeout(() => unanswered.delete(identity), RETRY_MS);
    return showFailure(form, "The server did not answer. Try again.");
  }
  unanswered.delete(identity);
  const { response, page } = answer;
  const destination = response.headers.get("location");
  const refusal = page.getElementById("refusal");
  if (destination) await goOn(form, new URL(destination, location.href), new URLSearchParams(fields));
  else if (refusal) showRefusal(form, refusal, response.status);
  else if (!page.querySelector("main")) showFailure(form, `The server answered with the status ${response.status}.`);
  else showAnswer(form, page, response.ok);
}

/**
 * Notes what has been typed into a form while it was on its way, and gives a function that puts that back.
 * @param {HTMLFormElement} form @param {URLSearchParams} sent @returns {() => void}
 */
function typedSince(form, sent) {
  const field = all(":is(textarea, [type=text]):focus", form).find(isControl);
  const [typed, before] = [field?.value ?? "", sent.get(field?.name ?? "") ?? ""];
  return () => {
    if (!field || typed === before) return;
    // A field that is emptied after each sending, as for a message, gets only what was added.
    field.value = field.value === "" ? typed.replace(before, "") : typed;
    keep(form);
  };
}

/** @param {HTMLFormElement} form @returns {void} */
function finish(form) {
  forget(form);
  rest(REST_MS);
  form.reset();
  form.closest("#add, [data-close-when-done], .on-demand")?.removeAttribute("open");
}

/**
 * Follows a form that has taken effect.
 * @param {HTMLFormElement} form @param {URL} destination @param {URLSearchParams} sent @returns {Promise<void>}
 */
async function goOn(form, destination, sent) {
  if (address(destination) !== address()) {
    forget(form);
    // The next page may be slow to come, and starts its own rest when it does.
    rest(FORM_TIMEOUT_MS);
    return location[location.pathname === "/sign-in" ? "replace" : "assign"](destination);
  }
  const row = chosenRow();
  const restoreTyping = typedSince(form, sent);
  finish(form);
  await refresh("refresh");
  restoreTyping();
  rest(REST_MS);
  if (row >= 0 && (document.activeElement === document.body || !document.activeElement?.checkVisibility())) {
    chooseRow(row);
  }
}

/** Shows the page that a form was answered with. @param {HTMLFormElement} form @param {Document} page @param {boolean} isOk */
function showAnswer(form, page, isOk) {
  const isDone = isOk && !form.hasAttribute("data-preview");
  const isReset = isDone || page.querySelector("form[data-reset]") !== null;
  if (isDone) finish(form);
  else if (!isOk) editedForms.add(form);
  showPreview(form, page, isReset);
  if (isOk && !isDone) return;
  const wanted = document.querySelector("[data-attention]") ?? form.querySelector("[aria-invalid=true]");
  if (wanted instanceof HTMLElement) attendTo(wanted);
}

/** @param {HTMLFormElement} form @param {Document} page @param {boolean} isReset @returns {void} */
function showPreview(form, page, isReset) {
  show(page, {
    isFrozen: (element) => element !== form && editedForms.has(element),
    keepsValue: (control) => !isReset && control.type !== "hidden",
  });
  if (editedForms.has(form)) keep(form);
}

/** @param {HTMLElement} element @returns {void} */
function attendTo(element) {
  element.closest("details")?.setAttribute("open", "");
  element.focus({ preventScroll: true });
  const isUnhandled = element.dispatchEvent(new Event("attended", { bubbles: true, cancelable: true }));
  if (isUnhandled) element.scrollIntoView({ block: "center" });
}

/** @param {HTMLFormElement} form @returns {void} */
function clearFailures(form) {
  for (const earlier of all(".refused", form)) {
    earlier.closest(".field")?.querySelector("[name]")?.removeAttribute("aria-invalid");
    earlier.remove();
  }
}

/** Says beside a form's button that it has failed. @param {HTMLFormElement} form @param {...(string | Node)} why */
function showFailure(form, ...why) {
  const message = local("p", "error refused", local("b", "", `${form.dataset.failure ?? "That failed"}. `), ...why);
  message.role = "alert";
  (form.querySelector("#unplaced") ?? form).append(message);
  message.scrollIntoView({ block: "nearest" });
}

/** Puts each message of an error page beside its field. @param {HTMLFormElement} form @param {Element} refusal @param {number} status */
function showRefusal(form, refusal, status) {
  const unplaced = [];
  for (const message of all("p", refusal)) {
    const notes = form.querySelector(`#notes-${CSS.escape(message.dataset.field ?? "")}`);
    notes?.prepend(local("p", "error refused", ...message.childNodes));
    notes?.closest(".field")?.querySelector("[name]")?.setAttribute("aria-invalid", "true");
    if (!notes) unplaced.push(...message.childNodes, " ");
  }
  if (status === 401 && location.pathname !== "/sign-in") {
    const href = `/sign-in?next=${encodeURIComponent(address())}`;
    unplaced.push(Object.assign(local("a", "", "Sign in"), { href }));
  }
  // The button was for something that has changed, and it may be gone once the page is current.
  if (form.matches(".inline") && [404, 409].includes(status)) {
    showToast(local("p", "toast bad", `${form.dataset.failure}. `, ...unplaced));
    refresh("poll");
    return;
  }
  showFailure(form, ...unplaced);
  const invalid = form.querySelector("[aria-invalid=true]");
  if (invalid instanceof HTMLElement) attendTo(invalid);
}

/** @param {HTMLFormElement} form @param {string[][]} [restored] the fields of a draft, if the form is to show those */
async function preview(form, restored) {
  const asked = ++generation;
  const answer = await post(form.action, restored ?? fieldsOf(form));
  if (asked === generation && answer?.response.ok) showPreview(form, answer.page, restored !== undefined);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  if (underWay.has(form) || restLeft() > 0 || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  clearTimeout(typingTimer);
  generation += 1;
  outdateRefreshes();
  underWay.add(form);
  sending.count += 1;
  submitter?.setAttribute("aria-busy", "true");
  showRest();
  await send(form, submitter).finally(() => {
    underWay.delete(form);
    sending.count -= 1;
    submitter?.removeAttribute("aria-busy");
    showRest();
  });
});

document.addEventListener("input", (event) => {
  // Whoever types is not in the middle of a double click.
  if (restLeft() > 0 && restLeft() <= REST_MS) rest(0);
  const form = targetOf(event, "form[data-preview]");
  if (!(form instanceof HTMLFormElement)) return;
  generation += 1;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => underWay.has(form) || preview(form), TYPING_MS);
});

// A draft may have been in another mode than the one that the page opened in, so the server lays it out.
document.addEventListener("restored", (event) => {
  const form = targetOf(event, "form[data-preview]");
  if (form instanceof HTMLFormElement && event instanceof CustomEvent) preview(form, event.detail);
});

/** Where the mouse is, and the address of the button that was last seen there. */
const pointer = { x: -1, y: -1, action: "" };

/** @returns {string} */
const actionUnderPointer = () =>
  document.elementFromPoint(pointer.x, pointer.y)?.closest("form")?.action.split("?")[0] ?? "";

document.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
  Object.assign(pointer, { x, y });
  pointer.action = actionUnderPointer();
});

// A click that was meant for one run must not reach another that has just moved into its place.
document.addEventListener("updated", () => {
  const action = actionUnderPointer();
  if (pointer.action && action && action !== pointer.action && restLeft() <= 0) rest(REST_MS);
  pointer.action = action;
  showRest();
});
addEventListener("pageshow", () => restLeft() > REST_MS && rest(REST_MS));

const signIn = document.querySelector("form[data-submit-at-once]");
if (signIn instanceof HTMLFormElement) send(signIn, null);
