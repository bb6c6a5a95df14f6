// Opens a run's page five times in Chromium. Each time it prints the milliseconds from asking for the page until it has
// all the lines of its diff, and has painted the first file in colour. Takes the run's id and the number of lines.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const { BENCH_URL: url, BENCH_KEY: key } = process.env;
const [run, lines] = process.argv.slice(2);

const found = execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"]);
const browser = await chromium.launch({ executablePath: found.toString().trim(), args: ["--no-proxy-server"] });
const context = await browser.newContext({ baseURL: url, viewport: { width: 1280, height: 800 } });
await context.request.post("/sign-in", { form: { key }, headers: { origin: url }, maxRedirects: 0 });
const page = await context.newPage();

for (let round = 0; round < 5; round++) {
  await page.goto("about:blank");
  await page.goto(`/runs/${run}#changes`);
  const shown = await page.evaluate(async (lines) => {
    const frame = () => new Promise(requestAnimationFrame);
    while (document.querySelectorAll("[data-new]").length < lines || !document.querySelector(".keyword")) await frame();
    await frame();
    await frame();
    return performance.now();
  }, Number(lines));
  console.log(Math.round(shown));
}
await browser.close();
