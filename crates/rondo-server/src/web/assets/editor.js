// Numbers the lines of the editor's text area, and marks those that have a problem. A hidden copy of the text lies
// behind the text area and wraps as it does, so that each number is beside its line.

import { all, local, targetOf } from "./page.js";

/** @returns {HTMLTextAreaElement | null} */
const textArea = () => document.querySelector(".numbered textarea");

/** @returns {number[]} */
const linesWithProblems = () => all("#unplaced [data-line]").map(({ dataset }) => Number(dataset.line));

/** @returns {void} */
function drawLines() {
  const area = textArea();
  if (!area) return;
  const copy = all(".numbered .copy")[0] ?? Object.assign(local("div", "copy"), { ariaHidden: "true" });
  if (!copy.isConnected) area.before(copy);
  const lines = area.value.split("\n");
  const marked = linesWithProblems();
  while (copy.childElementCount > lines.length) copy.lastElementChild?.remove();
  const rows = [...copy.children];
  lines.forEach((line, index) => {
    const row = rows[index] ?? copy.appendChild(document.createElement("div"));
    if (row.textContent !== line) row.textContent = line;
    row.classList.toggle("marked", marked.includes(index + 1));
  });
}

/** Puts the caret at the start of a line, and brings that into view. @param {number} line @returns {void} */
function goTo(line) {
  const area = textArea();
  if (!area) return;
  const before = area.value.split("\n").slice(0, line - 1);
  const offset = before.reduce((sum, text) => sum + text.length + 1, 0);
  area.focus({ preventScroll: true });
  area.setSelectionRange(offset, offset);
  all(".numbered .copy > div")[line - 1]?.scrollIntoView({ block: "center" });
}

document.addEventListener("updated", drawLines);
document.addEventListener("input", drawLines);

document.addEventListener("attended", (event) => {
  if (event.target !== textArea()) return;
  event.preventDefault();
  const [first] = linesWithProblems();
  if (first) goTo(first);
});

document.addEventListener("click", (event) => {
  const problem = targetOf(event, "#unplaced [data-line]");
  if (!problem) return;
  event.preventDefault();
  goTo(Number(problem.dataset.line));
});
