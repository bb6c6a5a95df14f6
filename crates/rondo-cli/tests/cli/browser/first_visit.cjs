const { api, assert, given, makeLoop, scenarios } = require("./session.cjs");

scenarios({
  async "five steps lead from nothing to a verified run"({ signIn }) {
    const { go, fill, press, follow, find, see, inspect } = await signIn(null);
    await go(given.link);
    await see("h1", "Welcome to Rondo");
    await inspect("start");

    const lacking = await makeLoop({ agent: "claude", instructions: "Say hello." });
    for (const path of ["/", "/loops", lacking.path]) {
      await go(path);
      await see("main", /Cannot run/);
    }
    await press("Run now");
    await see(".toast.bad", "there is no model key for Anthropic");
    assert.deepEqual((await api("GET /v1/runs")).runs, []);
    await api(`POST /v1${lacking.path}/stop`, {});
    await api(`POST /v1${lacking.path}/archive`, {});

    await go("/start");
    await fill({ "API key": given.modelKey, Address: given.modelUrl });
    await press("Save key");
    await see(".toast", "The key for Anthropic is saved");
    await inspect("start-templates");
    await find(".gallery a", /Fix one bug.*Mends failing tests/).click();
    await fill({ Instructions: `[[sh:${given.fix}]]`, Checks: "test -s status.txt" });
    await press("Create loop");
    await press("Try with no model");
    await see("h1", "The setup and the checks pass");
    await see(".properties", /Spend\$0\.00/);
    await follow("First steps");
    await press("Run now");
    await see("h1", "Verified");
    await go("/");
    await see("#ready .row", "1 check passed");
  },
});
