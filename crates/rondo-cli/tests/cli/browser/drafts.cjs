// What is typed survives Back, a reload, a colleague's change, an ended session and a cut network.

const { api, assert, given, makeLoop, scenarios } = require("./session.cjs");

scenarios({
  async "a save after Back keeps what another tab has saved"({ page, go, fill, press, see, holds, anotherTab }) {
    const loop = await makeLoop({ instructions: "First." });
    await go(`${loop.path}/edit`);
    await fill({ Instructions: "From A." });
    await press("Save");
    await see(".toast", "Saved.");
    const other = await anotherTab();
    await other.go(`${loop.path}/edit`);
    await other.fill({ Instructions: "From B." });
    await other.press("Save");
    await other.see(".toast", "Saved.");
    await page.goBack();
    await holds("Instructions", "From B.");
    await fill({ "Dollars a day": "7" });
    await press("Save");
    await see(".toast", "Saved.");
    assert.equal((await loop.load()).instructions, "From B.");
  },

  async "a draft that comes back cannot overwrite a later revision"({
    page,
    go,
    fill,
    follow,
    press,
    see,
    holds,
    inspect,
  }) {
    const loop = await makeLoop({ instructions: "First." });
    await go(`${loop.path}/edit`);
    await fill({ Checks: "make test" });
    await follow("Secrets");
    await api(`PATCH /v1${loop.path}`, { instructions: "From a colleague." });
    await page.goBack();
    await holds("Checks", "make test");
    await press("Save");
    await see("#conflict [data-mark='+']", "From a colleague.");
    await inspect("editor-conflict");
    await press("Save");
    await see(".toast", "Saved.");
    const { instructions, checks } = await loop.load();
    assert.deepEqual([instructions, [checks].flat()], ["From a colleague.", ["make test"]]);
  },

  async "a conflict in the text has a way out, also after a reload"({ page, go, field, press, see }) {
    const loop = await makeLoop({ instructions: "First.", limits: { day: { usd: 11 } } });
    const replace = async (old, text) =>
      field("Loop file").fill((await field("Loop file").inputValue()).replace(old, text));
    await go(`${loop.path}/edit`);
    await press("Edit as text");
    await replace("First.", "Mine.");
    await api(`PATCH /v1${loop.path}`, { instructions: "Theirs.", limits: { day: { usd: 12 } } });
    await press("Save");
    await see(".copy .marked", "<<<<<<< yours");
    await page.reload();
    await see("#conflict", "Theirs.");
    await replace(/<<<<<<<[\s\S]*theirs\n/, "Both.\n");
    await press("Save");
    await see(".toast", "Saved.");
    const { instructions, limits } = await loop.load();
    assert.deepEqual([instructions, limits.day.usd], ["Both.", 12]);
  },

  async "a draft survives a template, a reload, an ended session and a closed tab"(tab) {
    const { page, go, fill, find, press, follow, see, holds, anotherTab } = tab;
    const typed = {
      Name: "half-done",
      Instructions: "Line one.\nLine two.",
      Schedule: "every 2h",
      "Dollars a day": "3",
    };
    const isWhole = (it) => Promise.all(Object.entries(typed).map(([label, text]) => it.holds(label, text)));
    await go("/loops/new");
    await fill(typed);
    await find("#templates summary").click();
    await find(".gallery a").click();
    await holds("Name", "fix-one-bug");
    await page.goBack();
    await isWhole(tab);
    await page.reload();
    await isWhole(tab);

    await page.context().clearCookies();
    await press("Edit as text");
    await see("#unplaced", "signed out");
    await follow("Sign in");
    await fill({ "API key": given.key });
    await press("Sign in");
    await isWhole(tab);

    await page.close();
    const later = await anotherTab();
    await later.go("/loops/new");
    await later.fill({ Checks: "typed before the offer is taken" });
    await later.press("Restore it");
    await isWhole(later);
    await later.press("Discard it");
    await later.holds("Name", "");
  },

  async "typing is never taken for a shortcut, or lost to a sending"({ page, go, see, field, holds }) {
    const asked = await (await makeLoop({ command: given.ask })).run();
    await go("/");
    await field("Your answer").fill("Keep");
    await page.request.post(`${asked.path}/dismiss`, { headers: { origin: given.url } });
    await see(".outdated");
    await page.keyboard.type(" as is");
    await holds("Your answer", "Keep as is");

    await api("PUT /v1/contexts/quick", { text: "Old." });
    await go("/contexts/quick");
    await field("Document").fill("New.");
    await page.keyboard.press("Control+Enter");
    await see(".toast", "Saved as version 2");
    await holds("Document", "New.");
    await field("New entry").fill("first");
    await page.route("**/feed?*", (route) => page.keyboard.type("second").then(() => route.continue()));
    await page.keyboard.press("Enter");
    await see("#feed .markdown", "first");
    await holds("New entry", "second");
  },

  async "a save that never arrives says so beside its button"({ page, go, fill, press, see, seeInView, signIn }) {
    await go(`${(await makeLoop({})).path}/edit`);
    await page.setViewportSize({ width: 390, height: 800 });
    await fill({ "Dollars a day": "9" });
    await page.context().setOffline(true);
    await press("Save");
    await seeInView(".error", "Not saved");
    await page.context().setOffline(false);
    await press("Save");
    await see(".toast", "Saved.");

    const stranger = await signIn(null);
    await stranger.go("/");
    await stranger.fill({ "API key": given.key });
    await stranger.page.context().setOffline(true);
    await stranger.press("Sign in");
    await stranger.seeInView(".error", "Not signed in");
  },

  async "a context keeps its draft, joins a conflict and shows its versions"({
    go,
    fill,
    press,
    follow,
    find,
    see,
    holds,
    inspect,
  }) {
    await api("PUT /v1/contexts/notes", { text: "One.\n\nTwo.\n\nThree.\n" });
    await go("/contexts");
    await find("#add summary").click();
    await fill({ Name: "notes" });
    await press("Create context");
    await see("#notes-name", "That name exists");

    await go("/contexts/notes");
    await fill({ Document: "Mine.\n\nTwo.\n\nThree.\n", "New entry": "An entry." });
    await api("PUT /v1/contexts/notes", { text: "One.\n\nTwo.\n\nTheirs.\n", based_on: 1 });
    await press("Post");
    await see("#feed .markdown", "An entry.");
    await press("Save a new version");
    await see("#conflict [data-mark='+']", "Theirs.");
    await holds("Document", "Mine.\n\nTwo.\n\nTheirs.\n");
    await press("Save a new version");
    await see(".toast", "Saved as version 3");
    await follow("Versions");
    await see("#versions [data-mark='+']", "Mine.");
    await inspect("context-versions");
  },
});
