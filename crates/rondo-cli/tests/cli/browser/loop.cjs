// A loop's page, its buttons and its tabs.

const { api, assert, given, keyOf, makeLoop, runOnce, scenarios } = require("./session.cjs");

const runsOf = async (loop) => (await api(`GET /v1/runs?loop_id=${loop.id}`)).runs;

scenarios({
  async "a double click gives one order, and the focus stays"({ page, go, see, key, clickTwice, press }) {
    const loop = await makeLoop({ command: "sleep 600" });
    await go(loop.path);
    await clickTwice("Pause", "Paused");
    await see("button:focus", "Resume");
    await key("Enter");
    await see("button:focus", "Pause");
    await clickTwice("Run now", "A run has started");
    await page.goBack();
    await press("Stop");
    await see(".receipt", "Confirmed");
    assert.equal((await runsOf(loop)).length, 1);
    await go(`${loop.path}?tab=audit`);
    await see(
      "tbody",
      /^Stopped the loop[^.]*?Asked for a run[^.]*?Resumed the loop[^.]*?Paused the loop[^.]*?Created/,
    );
    assert.equal(await page.locator("#tab-audit tbody tr").count(), 5);
  },

  async "an order whose answer is lost is carried out once"({ page, go, press, see, seeInView }) {
    const loop = await makeLoop({});
    await go(loop.path);
    await page.route("**/fire?*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await press("Run now");
    await seeInView(".error", "“Run now” failed");
    await see(".row");
    await press("Run now");
    await see("#verdict");
    assert.equal((await runsOf(loop)).length, 1);
  },

  async "a stop that never arrives goes on saying so"({ page, go, press, see, gone, seeInView }) {
    await go((await makeLoop({})).path);
    await page.context().setOffline(true);
    await press("Stop");
    await see(".offline");
    await page.context().setOffline(false);
    await gone(".offline");
    await seeInView(".error", "“Stop” failed");
  },

  async "a run's inputs are given on the site"({ go, follow, fill, press, see, inspect }) {
    await go((await makeLoop({ command: "cat", instructions: "Do it.", params: { action: "required" } })).path);
    await follow("Run now");
    await inspect("loop-inputs");
    await fill({ action: "T-17" });
    await press("Start the run");
    await see("#transcript", "T-17");
  },

  async "each fire names its event, and gives its whole reason"({ go, see, find, follow, inspect }) {
    const loop = await makeLoop({ triggers: { on: ["custom:build.failed", "custom:deploy.failed"] } });
    for (const name of ["build.failed", "deploy.failed", "build.faild"]) {
      await api("POST /v1/events", { name: `custom:${name}`, payload: { job: name } });
    }
    await go(`${loop.path}?tab=fires`);
    await see(".row", /custom:build\.failed.*Trigger: /);
    await inspect("loop-fires");
    await follow("See the run", find(".row", "custom:deploy.failed"));
    await see(".properties", /the event custom:deploy\.failed.*"job": "deploy\.failed"/s);
    await follow("Events");
    await see("tr", /custom:build\.faild.*No loop was fired/);

    const limits = { day: { usd: 0.7 } };
    const costly = await makeLoop({ command: given.paidCall, limits });
    await costly.run();
    await assert.rejects(costly.fire().then(assert.ok));
    await go(`${costly.path}?tab=fires`);
    await see(".row", /Refused.*average/);
  },

  async "a queued run says what it waits for, and no record is lost"({ go, see, press, follow }) {
    const loop = await makeLoop({ command: "sleep 600" });
    const running = await loop.run("running");
    const queued = await loop.fire();
    await api(`POST /v1${loop.path}/pause`, {});
    await go(running.path);
    await press("Cancel run");
    await runOnce(running.id);
    await go(`/runs/${queued}`);
    await see("#verdict", "the loop to be resumed");
    await go(loop.path);
    await see(`#run-${queued}`, "the loop to be resumed");
    await press("Stop");
    await press("Resume");
    await see("h1", "Active");
    await see(".receipt", /Queued runs cancelled1/);
    await follow("Audit log");
    await see("tbody", "Cancelled a run");
  },

  async "a reader is pointed to no button that they lack"({ signIn }) {
    const loop = await makeLoop({});
    const { go, see, count } = await signIn(await keyOf("reader", "member", ["read"]));
    for (const tab of ["", "?tab=fires"]) {
      await go(loop.path + tab);
      await see(".empty");
      assert.equal(await count("main", "Run now"), 0);
    }
  },

  async "on a phone a tab opens in place"({ page, go, follow, seeInView }) {
    await page.setViewportSize({ width: 390, height: 800 });
    await go((await makeLoop({})).path);
    await follow("Audit log");
    await seeInView("td", "Created the loop");
  },
});
