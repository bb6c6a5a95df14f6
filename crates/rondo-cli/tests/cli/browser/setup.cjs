// The forms for the catalog, secrets, users and keys, and the lists of findings and notices.

const { api, assert, given, keyOf, makeLoop, scenarios, until } = require("./session.cjs");

const SIGNING = "made-up-signing-secret";

scenarios({
  async "a name that exists is refused, and an entry is made and deleted"({ go, fill, press, follow, see }) {
    for (const [path, typed] of [
      ["/environments/new", { Setup: "npm ci" }],
      ["/roles/new", { Agent: "codex" }],
      ["/connectors/new", { Address: `${given.url}/nowhere` }],
      ["/sources/new", { Secret: SIGNING }],
      ["/connections/new?type=webhook", { Address: `${given.url}/nowhere`, Secret: SIGNING }],
    ]) {
      for (const [selector, words] of [
        [".row", "twice"],
        ["#notes-name", "That name exists"],
      ]) {
        await go(path);
        await fill({ Name: "twice", ...typed });
        await press("Save");
        await see(selector, words);
      }
      await follow("Cancel");
      await follow("Edit");
      await press("Delete");
      await see(".toast", "twice is deleted");
    }
  },

  async "two people's edits of one entry are joined, or shown as a conflict"({ go, fill, press, see, inspect }) {
    const save = (keys) => api("PUT /v1/environments/node", keys);
    await save({ setup: "npm ci" });
    const loop = await makeLoop({ environment: "node" });
    await go("/environments/edit/node");
    await see(".properties", `Used by ${loop.name}`);
    await fill({ Description: "Mine" });
    await save({ setup: "npm install", description: "Theirs" });
    await press("Save");
    await see("#notes-description", "Someone else has changed this to “Theirs”");
    await inspect("entry-conflict");
    await press("Save");
    await see(".row", /Mine.*npm install/);
  },

  async "a credential shows as set, is kept, and is in no draft"({ page, go, fill, press, see }) {
    await api("PUT /v1/sources/builds", { secret: SIGNING });
    await go("/sources/edit/builds");
    await see(".label", /Secret.*Set/);
    await fill({ Secret: "another-made-up-secret", Description: "From CI" });
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage])), /made-up/);
    await fill({ Secret: "" });
    await press("Save");
    await see(".row", /From CI.*Secret is set/);
  },

  async "errors are at their fields, in the form's words"({ go, fill, find, press, see }) {
    await go("/roles/new");
    await fill({ Name: "ghost", Agent: "nobody" });
    await press("Save");
    await see("#notes-agent .error", "nobody");
    await go("/agents");
    await find("#add summary").click();
    await fill({ Name: "mine", "Package or URL": "-not a package" });
    await press("Register");
    await see("#notes-source .error");
    assert.doesNotMatch(await find("#add").innerText(), /package_name|agent_setup/);
    await fill({ "Package or URL": "made-up" });
    await press("Register");
    await see("tr", "npm made-up");
  },

  async "replacing a secret on a later page is confirmed there"({ go, fill, find, follow, press, see }) {
    for (let made = 0; made < 27; made++)
      await api("POST /v1/secrets", { name: `TOKEN_${made}`, value: "made-up-value" });
    await go("/secrets");
    await follow("Older");
    await find(".row", "TOKEN_0").locator("summary").click();
    await fill({ "New value of TOKEN_0": "another-made-up-value" });
    await press("Replace");
    await see(".toast", "TOKEN_0 has its new value");
    await see(".row", "TOKEN_0");
  },

  async "Enter pressed twice makes one key, which can be told from others"({
    page,
    go,
    fill,
    find,
    field,
    see,
    inspect,
  }) {
    await go("/keys");
    await find("#add summary").click();
    await field("For").selectOption("service");
    await fill({ Name: "deploys" });
    await page.keyboard.press("Enter");
    await page.keyboard.press("Enter");
    const secret = await find("code.secret").innerText();
    await page.keyboard.press("Enter");
    await inspect("keys-made");
    await api("GET /v1/loops", undefined, secret);
    await page.reload();
    await see("tr", new RegExp(`deploys${secret.slice(0, 6)}.*just now.*just now`));
    assert.equal((await api("GET /v1/keys")).keys.filter(({ name }) => name === "deploys").length, 1);
  },

  async "users have ordinary names, roles that change, and true states"({ go, fill, find, press, see, count }) {
    const loop = await makeLoop({}, await keyOf("Zoé Martin", "member", ["read", "write"]));
    const change = async (label, confirmation) => {
      await go("/users");
      await press(label, find("tr", "Zoé Martin"));
      await see(".toast", confirmation);
    };
    await go("/users");
    await find("#add summary").click();
    await fill({ Name: "ZOÉ MARTIN" });
    await press("Add user");
    await see(".refused", /exists|already/);
    await change("Make admin", "an admin");
    await change("Deactivate", "Deactivated");
    await go("/keys");
    await see("tr", /Zoé Martin.*User inactive/);
    await go(loop.path);
    assert.equal(await count("button", "Resume"), 0);
    await change("Restore", "Restored");
    await go(loop.path);
    assert.equal(await count("main", "has been deactivated"), 0);
    await press("Resume");
    await see("h1", "Active");
  },

  async "a resolved finding that is seen again is open"({ go, press, see }) {
    const texts = {
      title: "Slow start",
      analysis: "a",
      recommendation: "b",
      expected_improvement: "c",
      evidence: ["d"],
    };
    const { id } = await api("POST /v1/findings", texts);
    await go(`/findings/${id}`);
    await press("Resolve");
    await see("h1", "Resolved");
    await api(`PATCH /v1/findings/${id}`, { evidence: ["Again."] });
    await go("/findings?state=open");
    await see("tr", "Slow start");
  },

  async "the inbox keeps its page, and opening a notice reads it"({ page, go, find, follow, press, see }) {
    const unread = async () => (await api("GET /v1/notices?unread=true&limit=100")).notices.length;
    const limited = await makeLoop({ triggers: { on: "custom:poke" }, limits: { day: { runs: 1 } } });
    await limited.run();
    await api("POST /v1/events", { name: "custom:poke" });
    await go("/inbox");
    await see(".row", limited.name);
    assert.doesNotMatch(await find(".row", limited.name).innerText(), /budget/i);

    for (let made = 0; made < 27; made++) await makeLoop({ secrets: "TOKEN_1" });
    await api("POST /v1/secrets/TOKEN_1/delete", {});
    const before = await until(async () => (await unread()) >= 28 && unread());
    await go("/inbox");
    await follow("Older");
    await press("Mark as read");
    await see(".toast", "Marked as read");
    assert.match(page.url(), /after=/);
    await find("button.title").click();
    await page.waitForURL(/loops/);
    assert.equal(await unread(), before - 2);
  },
});
