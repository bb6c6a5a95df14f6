// The loop editor: what it keeps, and what it says.

const { api, assert, given, keyOf, makeLoop, scenarios } = require("./session.cjs");

const COMMENTED = `---
# Ask before raising the budget
limits:
  day: {usd: 11}   # agreed in May
name: commented
checks:
  - "true"
  # - ./slow-suite.sh
command: "true"
---
Do   the task.
`;

async function save({ press, see }, confirmation = "Saved.") {
  await press("Save");
  await see(".toast", confirmation);
}

scenarios({
  async "the text is kept as it was written, and the form changes only what was edited"(tab) {
    const { page, go, press, fill, follow, holds, see, inspect } = tab;
    await go("/loops/new");
    await press("Edit as text");
    await fill({ "Loop file": COMMENTED });
    await press("Create loop");
    await follow("Edit");
    await save(tab, "There was no change to save");
    await follow("Edit");
    await fill({ "Dollars a day": "12" });
    await page.keyboard.press("Enter");
    await see(".toast", "Saved.");
    await follow("Edit");
    await press("Edit as text");
    await holds("Loop file", COMMENTED.replace("11", "12"));
    await follow("Cancel");
    await follow("Revisions");
    await see("#revision-2 [data-mark='+']", "usd: 12");
    await inspect("loop-revisions");
    await page.locator("#revision-1 > summary").click();
    await follow("Restore in the editor");
    await holds("Dollars a day", "11");
  },

  async "an error is marked at its line, and is in view"({ page, go, press, field, see, seeInView, inspect }) {
    const loop = await makeLoop({
      checks: [...Array(60).keys()].map((n) => `echo ${n}`),
      limits: { run: { time: "5m" } },
    });
    await go(`${loop.path}/edit`);
    await press("Edit as text");
    const text = (await field("Loop file").inputValue()).replace("time:", "tme:");
    await field("Loop file").fill(text);
    await page.evaluate(() => scrollTo(0, 0));
    await press("Save");
    await seeInView("#unplaced .error", "Not saved");
    await seeInView("#unplaced .error", /Line \d+: .*did you mean time/);
    await see(".copy .marked", "tme:");
    const { y } = await page.locator(".copy .marked").boundingBox();
    assert.ok(y > 0 && y < 700, `the line is at ${y}`);
    const caret = await field("Loop file").evaluate((area) => area.selectionStart);
    assert.match(text.slice(caret), /^ *tme:/);
    await inspect("editor-text");
  },

  async "no field vanishes, and a save with no edits changes nothing"(tab) {
    const keys = { repos: { repo: given.repo, base: "main" }, checks: "if true\nthen :\nfi" };
    const loop = await makeLoop({ ...keys, triggers: { on: "custom:x", with: { model: null } } });
    await tab.go(`${loop.path}/edit`);
    await tab.holds("Repository", given.repo);
    await tab.holds("Branch", "main");
    await tab.holds("Checks", "if true\n  then :\n  fi");
    await save(tab, "There was no change to save");
    assert.equal((await loop.load()).revision, 1);
  },

  async "clearing a schedule leaves the others alone"(tab) {
    const evening = { cron: "0 18 * * *", timezone: "America/New_York" };
    const loop = await makeLoop({ triggers: [{ cron: "0 6 * * *", timezone: "Asia/Tokyo" }, evening] });
    await tab.go(`${loop.path}/edit`);
    await tab.fill({ Schedule: "" });
    await save(tab);
    assert.deepEqual([(await loop.load()).triggers].flat(), [evening]);
  },

  async "a schedule is read as it was meant, and comes back in words"(tab) {
    const { go, fill, see, follow, holds } = tab;
    await go(`${(await makeLoop({})).path}/edit`);
    for (const [Schedule, selector, words] of [
      ["weekends at 10:00", "#forecast", /weekends at 10:00/i],
      ["every 2 days at 9am", "#notes-schedule-0 .error", /^(?!.*CronPattern)/],
      ["mon-fri at 9am", "#forecast", /weekdays at 09:00/i],
      ["monthly on the 1st at 09:00", "#forecast", /1st.* 09:00/],
      ["09:00:00", "#editor", /day at 09:00|time of day/i],
      ["every weekday at 6am", "#forecast", /weekdays at 06:00/i],
    ]) {
      await fill({ Schedule });
      await see(selector, words);
    }
    await save(tab);
    await follow("Edit");
    await holds("Schedule", "Weekdays at 06:00");
  },

  async "the bill follows the schedule, and a paused loop is not about to run"({ go, fill, see, count }) {
    const loop = await makeLoop({ triggers: { cron: "0 6 * * 1" }, limits: { day: { runs: 1 } } });
    await api(`POST /v1${loop.path}/pause`, {});
    await go(`${loop.path}/edit`);
    await see("#forecast", /On its schedule alone: \$2[05]\.00/);
    await fill({ Schedule: "every 3h" });
    await see("#forecast", /Every 3.*The loop is paused/);
    assert.equal(await count("#forecast", "At once"), 0);
    await go("/loops");
    await see(`#loop-${loop.id}`, "Not while paused");
  },

  async "the form offers roles, registered agents and personal loops"({ go, fill, field, press, see, signIn }) {
    await api("POST /v1/agents", { name: "mine" });
    await api("PUT /v1/roles/talker", { command: "echo hello" });
    await go("/loops/new");
    await fill({ Name: "private-talk", Instructions: "Talk." });
    await field("Agent").selectOption({ label: "mine" });
    await field("Agent").selectOption({ label: "The role talker" });
    await field("Who can see it").selectOption("personal");
    await press("Create loop");
    await see("h1", "Personal");
    await go("/loops");
    await see(".loop", /private-talk.*Personal, owned by admin/);
    const [loop] = (await api("GET /v1/loops?name=private-talk")).loops;
    assert.deepEqual([loop.role, loop.agent ?? null], ["talker", null]);
    const colleague = await signIn(await keyOf("colleague", "member", ["read"]));
    assert.equal((await colleague.go(`/loops/${loop.id}`)).status(), 404);
  },

  async "errors speak of the form, and show before a run"({ go, fill, press, see, count, find }) {
    await go("/loops/new?template=shepherd");
    assert.equal(await count(".error"), 0);
    await go("/loops/new");
    await press("Create loop");
    await see("#notes-name", "Give the loop a name");
    await see("#notes-repos", given.repo);
    await fill({ Name: "folder", Instructions: "Work.", Repository: `${given.repo}/missing` });
    await press("Create loop");
    await see("#notes-repos .error");
    assert.doesNotMatch(await find("#editor").innerText(), /rondo \w+ save|---|`|\brepos\b/);
  },

  async "the editor does not open when nothing can be saved"({ go, see, signIn }) {
    const loop = await makeLoop({});
    const reader = await signIn(await keyOf("reader", "member", ["read"]));
    for (const path of ["/loops/new", `${loop.path}/edit`]) assert.equal((await reader.go(path)).status(), 403);
    await api(`POST /v1${loop.path}/stop`, {});
    await api(`POST /v1${loop.path}/archive`, {});
    await go(`${loop.path}/edit`);
    await see("#refusal", "archived");
  },
});
