// The parts of a run's page that load by themselves: the transcript as it grows, and each file's colours.

import { morph } from "./morph.js";
import { all, pause, request } from "./page.js";

const WHILE_RUNNING_MS = 500;
const WHILE_WAITING_MS = 2000;
const MOST_BLOCKS = 3000;

/**
 * Appends a transcript's new blocks for as long as its `data-more` gives an address to fetch them from.
 * @param {HTMLElement} log @returns {Promise<void>}
 */
async function follow(log) {
  while (log.dataset.more) {
    const last = log.lastElementChild;
    const url = `${log.dataset.more}?from=${last?.getAttribute("data-from") ?? 0}`;
    const piece = document.hidden ? null : (await request(url, "poll"))?.page.getElementById("transcript");
    const blocks = [...(piece?.children ?? [])];
    if (piece) {
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      const grown = last?.tagName === blocks[0]?.tagName ? blocks.shift() : undefined;
      if (last && grown) morph(last, grown);
      else if (blocks.length > 0) last?.remove();
      log.append(...blocks);
      while (log.childElementCount > MOST_BLOCKS) log.firstElementChild?.remove();
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      Object.assign(log.dataset, { more: piece.dataset.more ?? "", empty: piece.dataset.empty });
    }
    const isRunning = document.querySelector("#verdict[data-word=running]");
    await pause(blocks.length > 10 ? 0 : isRunning ? WHILE_RUNNING_MS : WHILE_WAITING_MS);
  }
}

/** A file that fails to load is tried again when it next comes into view. @param {HTMLElement} diff */
async function load(diff) {
  const answer = await request(diff.dataset.load ?? "", "poll");
  if (!answer?.response.ok || answer.response.redirected) return;
  inView.unobserve(diff);
  diff.removeAttribute("data-load");
  diff.replaceChildren(...answer.page.body.childNodes);
}

const inView = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting && target instanceof HTMLElement) load(target);
  },
  { rootMargin: "400px" },
);

const transcript = document.getElementById("transcript");
/** The transcript moves down the page when the run ends, and moving an element scrolls it to its top. @type {unknown} */
let place;

document.addEventListener("updated", () => {
  for (const diff of all(".diff[data-load]")) inView.observe(diff);
  if (!transcript || place === transcript.parentElement?.parentElement) return;
  place = transcript.parentElement?.parentElement;
  if (!new URLSearchParams(location.search).has("from")) transcript.scrollTop = transcript.scrollHeight;
});

if (transcript) follow(transcript);
