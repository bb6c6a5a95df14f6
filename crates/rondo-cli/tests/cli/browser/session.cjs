// Runs scenarios in a browser, and keeps a list of all that must never happen in any of them.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { readFileSync } = require("node:fs");

const { chromium } = require("playwright-core");

const given = JSON.parse(process.argv[2]);
const AXE = readFileSync(require.resolve("axe-core/axe.min.js"), "utf8");
const PATIENCE_MS = 120_000;
const LOOKS = {
  "light-wide": ["light", 1280],
  "dark-narrow": ["dark", 390],
  "dark-wide": ["dark", 1280],
  "light-narrow": ["light", 390],
};
const faults = [];

/** Calls the API, as in `api("POST /v1/loops", keys)`. */
async function api(line, body, key = given.key) {
  const [method, path] = line.split(" ");
  const headers = { "x-api-key": key, "content-type": "application/json" };
  const response = await fetch(given.url + path, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${line}: ${text}`);
  return text && JSON.parse(text);
}

/** Waits until `look` gives something, and gives that. */
async function until(look) {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await new Promise((done) => setTimeout(done, 50))) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`this never held: ${look}`);
}

let loopsMade = 0;

/** Makes a loop, and gives it with the path of its page and what can be done to it. */
async function makeLoop(keys, key) {
  const worker = keys.agent || keys.stages ? {} : { command: "true" };
  const { id, name } = await api("POST /v1/loops", { name: `loop-${++loopsMade}`, ...worker, ...keys }, key);
  const path = `/loops/${id}`;
  const fire = async (body = {}) => (await api(`POST /v1${path}/fires`, body, key)).run_id;
  return {
    id,
    name,
    path,
    fire,
    run: async (status) => runOnce(await fire(), status),
    load: () => api(`GET /v1${path}`),
  };
}

/** Waits until a run has this status, and gives it with the path of its page. */
const runOnce = (id, status = "finished") =>
  until(async () => {
    const run = await api(`GET /v1/runs/${id}`);
    return run.status === status && { ...run, path: `/runs/${id}` };
  });

/** Makes a user, and gives a key of theirs. */
async function keyOf(name, role, scopes) {
  const user = await api("POST /v1/users", { name, role });
  return (await api("POST /v1/keys", { name, user_id: user.id, scopes })).key;
}

/** Checks the page as it stands, in some of its looks. */
async function inspect(page, name, looks = ["light-wide", "dark-narrow"]) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(AXE);
  for (const look of given.screenshots ? Object.keys(LOOKS) : looks) {
    const [colorScheme, width] = LOOKS[look];
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const found = await page.evaluate(async () => {
      const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
      const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
      const injected = document.querySelectorAll("[data-injected], [href^=javascript], img:not(.brand img)");
      return [
        ...serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
        ...[...injected].map((element) => element.outerHTML),
        ...(document.documentElement.scrollWidth > innerWidth ? ["it is wider than the window"] : []),
      ];
    });
    faults.push(...found.map((fault) => `${name}, ${look}: ${fault}`));
    if (given.screenshots) await page.screenshot({ path: `${given.screenshots}/${name}.${look}.png`, fullPage: true });
  }
  await page.setViewportSize({ width: 1280, height: 800 });
}

/** Opens a tab, and gives what a person does in it. */
async function newTab(context) {
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(given.url) || faults.push(request.url()));
  page.on("dialog", (dialog) => {
    if (!["confirm", "beforeunload"].includes(dialog.type())) faults.push(`a script said ${dialog.message()}`);
    dialog.accept();
  });
  const find = (selector, hasText) => page.locator(selector, { hasText }).first();
  const field = (label) => page.getByLabel(label, { exact: true }).first();
  const button = (name, within = page) => within.getByRole("button", { name, exact: true }).first();
  const link = (name, within = page) => within.getByRole("link", { name, exact: true }).first();
  const see = (selector, text) => find(selector, text).waitFor();
  return {
    page,
    find,
    field,
    button,
    link,
    see,
    go: (path) => page.goto(path),
    press: (name, within) => button(name, within).click(),
    follow: (name, within) => link(name, within).click(),
    gone: (selector, text) => find(selector, text).waitFor({ state: "detached" }),
    count: (selector, hasText) => page.locator(selector, { hasText }).count(),
    holds: (label, text) => until(async () => (await field(label).inputValue()) === text),
    inspect: (name, looks) => inspect(page, name, looks),
    anotherTab: () => newTab(context),
    async fill(texts) {
      for (const [label, text] of Object.entries(texts)) await field(label).fill(text);
    },
    /** Waits for a text that is in the window, with nothing over it. */
    async seeInView(selector, text) {
      const isOnTop = (element) => {
        const { x, y, height } = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(x + 2, y + height / 2));
      };
      await until(() => find(selector, text).evaluate(isOnTop));
    },
    /** Clicks twice at a button's place. The second click comes as soon as the first has had its effect. */
    async clickTwice(name, confirmation) {
      await button(name).click({ trial: true });
      await page.mouse.down();
      await page.mouse.up();
      await see(".toast", confirmation);
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
    },
    /** Presses a shortcut once the page takes actions again. */
    async key(key) {
      await page.waitForLoadState();
      await find("[aria-disabled=true]").waitFor({ state: "detached" });
      await page.keyboard.press(key);
    },
  };
}

/** Runs each scenario in a browser of its own, signed in as the admin. `signIn` gives it another person's. */
async function scenarios(all) {
  // The headless shell is the same engine without the browser's own window, and takes about half the processor time.
  const find = ["chromium-headless-shell", "chromium", "chromium-browser"].map((name) => `command -v ${name}`);
  const executablePath = execFileSync("sh", ["-c", find.join(" || ")]).toString();
  const browser = await chromium.launch({
    executablePath: executablePath.trim(),
    args: ["--disable-gpu", "--no-proxy-server"],
  });
  async function signIn(key, options) {
    const viewport = { width: 1280, height: 800 };
    const context = await browser.newContext({
      baseURL: given.url,
      timezoneId: "UTC",
      reducedMotion: "reduce",
      viewport,
      ...options,
    });
    context.setDefaultTimeout(PATIENCE_MS);
    const headers = { origin: given.url };
    if (key) await context.request.post("/sign-in", { form: { key }, headers, maxRedirects: 0 });
    return newTab(context);
  }
  for (const [name, act] of Object.entries(all)) {
    try {
      await act({ ...(await signIn(given.key)), signIn });
    } catch (error) {
      const pages = browser.contexts().flatMap((context) => context.pages());
      const texts = await Promise.all(
        pages.map((page) => page.evaluate(() => document.querySelector("main")?.textContent)),
      );
      faults.push(`${name}: ${error.stack}\n${texts.join("\n---\n").replace(/\n+/g, " | ").slice(0, 2000)}`);
    }
    for (const context of browser.contexts()) await context.close();
  }
  await browser.close();
  assert.equal(faults.length, 0, faults.join("\n\n"));
}

module.exports = { api, assert, given, keyOf, makeLoop, runOnce, scenarios, until };
