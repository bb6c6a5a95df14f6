// A run's page.

const { api, assert, given, makeLoop, scenarios } = require("./session.cjs");

const { repo, fix, fixed } = given;
const ONCE = { run: { attempts: 1 } };

scenarios({
  async "a failure leads, with its cause and what to do"({ page, go, see, find, link, press, follow, inspect }) {
    const checks = ["seq 900; echo the cause; false", "echo later"];
    const loop = await makeLoop({ repos: repo, command: `${fix}; echo All tests pass now`, checks, limits: ONCE });
    const run = await loop.run();
    for (const path of ["/", "/runs", loop.path]) {
      await go(path);
      await see(`#run-${run.id} .title`, "A check failed");
      assert.doesNotMatch(await find(`#run-${run.id}`).innerText(), /All tests pass now/);
    }
    await follow("A check failed");
    await see("h1", "A check failed");
    await see("#evidence .item", /Not run.*echo later/);
    await see("#summary h2", "not confirmed");
    await link("Edit loop").waitFor();
    assert.ok((await find("#evidence .output").boundingBox()).height < 400);
    await inspect("run-failed");
    await press("Run again");
    await page.waitForURL((url) => url.pathname !== run.path);
  },

  async "a setup's output stays as it was printed"({ go, see }) {
    await go((await (await makeLoop({ setup: "printf 'use `nvm`\\nline two\\n'; false" })).run()).path);
    await see("#verdict pre", /use `nvm`\nline two/);
  },

  async "a running page moves, also while text is selected"({ page, go, see, find, inspect }) {
    const run = await (await makeLoop({ repos: repo, checks: fixed, command: `${fix}; printf ....; sleep 600` })).run(
      "running",
    );
    await go(run.path);
    await see("#transcript", "....");
    await find("code.id").dblclick();
    const elapsed = await find(".properties dd").innerText();
    await find(".properties dd").filter({ hasNotText: elapsed }).waitFor();
    await inspect("run-running");
    await api(`POST /v1${run.path}/cancel`, {});
    await see("h1", "The run was cancelled");
    await see("#changes", "No check has run on this patch");
    await see("#transcript", "....");
    assert.equal(await page.evaluate(() => getSelection().toString()), run.id);
  },

  async "a large patch names every file, and shows the real change in colour"({ go, see, find, count }) {
    const generated = "mkdir a; for n in $(seq 300); do seq 30 > a/$n.txt; done";
    const command = `${generated}; echo 'fn real() {}' > real.rs; mkdir tests; echo 'assert 1' > tests/test_real.py`;
    await go((await (await makeLoop({ repos: repo, command })).run()).path);
    assert.equal(await count(".index a"), 302);
    await see(".index a", /test_real\.py.*Test/);
    await find(".index a", "real.rs").click();
    await see(".diff .keyword", "fn");
    await find(".index a", "a/99.txt").click();
    await find(".file[open]", "a/99.txt").locator("[data-new='30']").waitFor();
  },

  async "a summary is rendered, and can neither run nor fetch anything"({ go, see, inspect }) {
    const summary = `## Done\n\nI **renamed** it.\n\n${given.closing}\n\n![chart](http://127.0.0.1:1/b.png) ${given.hostile}`;
    const command = `cat > $RONDO_OUT/result.json <<'END'\n${JSON.stringify({ status: "done", summary })}\nEND`;
    await go((await (await makeLoop({ repos: repo, checks: fixed, command: `${fix}; ${command}` })).run()).path);
    await see("#summary strong", "renamed");
    await inspect("run-verified");
  },

  async "a transcript says why it begins again"({ go, see }) {
    await go(given.interrupted);
    await see("#transcript", /Attempt 1.*interrupted.*Attempt 1/s);
  },
});
