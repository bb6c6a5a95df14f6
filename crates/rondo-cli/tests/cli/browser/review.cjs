// The first page, and the lists of runs and loops.

const { api, assert, given, makeLoop, runOnce, scenarios } = require("./session.cjs");

const { repo, fix, fixed } = given;
const FAILING = { checks: "false", limits: { failures: 50, run: { attempts: 1 } } };
const dollars = (text) => Number(text.match(/\$([\d.]+)/)[1]);

scenarios({
  async "spend is the sum of the runs, with reservations and estimates apart"({ go, see, find, inspect, signIn }) {
    const paid = await makeLoop({ command: given.paidCall, triggers: { cron: "0 0 29 2 *", timezone: "Asia/Tokyo" } });
    const spent = (await paid.run()).spend.usd + (await paid.run()).spend.usd;
    const hanging = await makeLoop({ command: given.endlessCall });
    const run = await hanging.fire();
    const known = async () => dollars(await find(".tiles a", "Spent").locator("b").innerText());
    await go("/");
    await see(".tiles", /\$[\d.]+ reserved/);
    assert.equal(await known(), Number(spent.toFixed(2)));
    await inspect("review-reserved");
    await go(hanging.path);
    await see(".properties", /Spent today\$0\.00 of .*reserved, not spent.*Spent in all\$0\.00/);

    await api(`POST /v1/runs/${run}/cancel`, {});
    await runOnce(run);
    await go("/");
    await see(".tiles", /\$[\d.]+ estimated$/);
    assert.equal(await known(), Number(spent.toFixed(2)));

    const abroad = await signIn(given.key, { timezoneId: "America/Los_Angeles" });
    await abroad.go("/");
    await abroad.follow("Since last evening");
    await abroad.see(".heading", "18:00 (America/Los_Angeles)");
    await abroad.see(".tiles", `$${spent.toFixed(2)}`);
    await abroad.page.goBack();
    await abroad.see(".segments [aria-current]", "24 hours");
  },

  async "an alert ends with its cause"({ go, see, gone }) {
    const loop = await makeLoop({ triggers: { on: "custom:poke" }, limits: { day: { runs: 1 } } });
    await loop.run();
    await api("POST /v1/events", { name: "custom:poke" });
    await go("/");
    await see(`#loop-${loop.id}`, "as many runs as it may in a day");
    await api(`PATCH /v1${loop.path}`, { limits: { day: { runs: 50 } } });
    await gone(`#loop-${loop.id}`);
  },

  async "failures hide no question, and each row goes once it is dealt with"({ go, see, gone, find, press }) {
    const asked = await (await makeLoop({ command: `grep -q mended $RONDO_PROMPT || ${given.ask}` })).run();
    const noisy = await makeLoop(FAILING);
    for (let count = 0; count < 3; count++) await noisy.run();
    await go("/");
    await see("#needs .row", /A check failed.*and 2 earlier failures/);
    await press("Dismiss all");
    await gone("#needs .row", noisy.name);
    await press("mended", find(`#run-${asked.id}`));
    await gone(`#run-${asked.id}`);
  },

  async "every troubled loop can be reached"({ go, see, follow, count, inspect }) {
    await api("POST /v1/secrets", { name: "LOST", value: "made-up-value" });
    for (let made = 0; made < 14; made++) await makeLoop({ secrets: "LOST" });
    await api("POST /v1/secrets/LOST/delete", {});
    await go("/");
    await inspect("review-crowded");
    await follow("All loops that need attention");
    await see("h1", "Loops");
    assert.equal(await count("li.loop", "Cannot run"), 14);
  },

  async "a night is gone through by keyboard"({ page, go, see, gone, key, inspect }) {
    const keys = { repos: repo, checks: fixed, deliver: { approve: true } };
    const make = async (title) => (await makeLoop({ ...keys, command: `${fix}; echo ${title}` })).run("waiting");
    const [first, second, third] = [
      await make("Mend the cart"),
      await make("Mend the tax"),
      await make("Mend the fee"),
    ];
    await go("/runs?show=waiting");
    await inspect("runs-waiting");
    for (const pressed of "jjk") await key(pressed);
    await see(".title:focus", "Mend the fee");
    await key("a");
    await gone(`#run-${third.id}`);
    await see(".title:focus", "Mend the tax");
    await key("Enter");
    await see("#summary", "Mend the tax");
    for (const pressed of ["?", "a", "Escape", "j"]) await key(pressed);
    await see("#summary", "Mend the cart");
    await key("a");
    await see("#summary", "Mend the tax");
    await key("r");
    await page.keyboard.type("jar");
    await page.keyboard.press("Control+Enter");
    await see(".toast", "Sent");
    for (const approved of [first, third]) assert.equal((await runOnce(approved.id)).outcome, "verified");
    assert.equal((await api(`GET /v1/runs/${second.id}`)).messages[0].text, "jar");
  },

  async "a search finds runs by what they did, and loops by their label"({
    page,
    go,
    see,
    gone,
    field,
    follow,
    holds,
  }) {
    const loop = await makeLoop({ label: "Nightly security sweep", repos: repo, command: `${fix}; echo Rotated Élan` });
    const run = await loop.run();
    await go("/runs");
    await field("Search runs").fill("éLAN");
    await gone(".row", "Mend the");
    await follow("Rotated Élan");
    await page.waitForURL(`${run.path}*`);
    await page.goBack();
    await holds("Search runs", "éLAN");

    await api(`POST /v1${loop.path}/stop`, {});
    await api(`POST /v1${loop.path}/archive`, {});
    await go("/loops");
    await field("Find a loop").fill("security");
    await see(".loop", /Nightly security sweep.*Archived/);
    await go("/loops?show=archived");
    await follow("Nightly security sweep");
    await see(".row", "Rotated Élan");
  },

  async "a rename has one count of lines"({ go, see }) {
    const run = await (await makeLoop({ repos: repo, command: "mv long.txt moved.txt; echo more >> moved.txt" })).run();
    await go("/runs");
    await see(`#run-${run.id} .counts`, "+1 −0");
    await go(run.path);
    await see("#changes h2 .counts", "+1 −0");
    await see(".file > summary .counts", "+1 −0");
  },
});
