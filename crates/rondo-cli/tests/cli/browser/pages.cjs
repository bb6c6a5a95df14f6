const { assert, given, inBrowser } = require("./session.cjs");

inBrowser(async (page, inspect) => {
  const isEmpty = given.state === "empty";
  await page.goto("/inbox");
  await page.getByLabel("API key").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByText("not a key which works").waitFor();
  if (isEmpty) await inspect("sign-in");
  await page.getByLabel("API key").fill(given.key);
  await page.keyboard.press("Enter");
  await page.waitForURL("/inbox");

  const menu = await page.locator("nav[aria-label=Main] a").evaluateAll((links) => links.map((link) => link.pathname));
  assert.equal(menu.length, 13);
  for (const [index, path] of [...menu, ...(isEmpty ? ["/loops/new", "/nowhere"] : given.more)].entries()) {
    assert.equal((await page.goto(path)).status(), path === "/nowhere" ? 404 : 200, path);
    await inspect(`${given.state}-${index}${path.replace(/[0-9a-f-]{36}/, "").replace(/\W+/g, "-")}`, isEmpty ? 1 : 2);
  }
  if (isEmpty) return;

  await page.goto(given.run);
  const call = page.locator("#transcript details", { hasText: "shell" });
  assert.equal(await call.locator("pre").isVisible(), false);
  await call.locator("summary").press("Enter");
  assert.equal((await call.locator("pre").innerText()).split(given.closing).length, 3);
  await page.getByRole("cell", { name: "refused.invalid:443" }).waitFor();
  for (const name of ["page.html", "image.svg"]) {
    const download = page.waitForEvent("download");
    await page.evaluate((url) => location.assign(url), `${given.run}/artifacts/${name}`);
    assert.equal((await download).suggestedFilename(), name);
  }

  const send = async (path, typed, button) => {
    await page.goto(path);
    for (const [label, text] of Object.entries(typed)) await page.getByLabel(label, { exact: true }).fill(text);
    await page.getByRole("button", { name: button, exact: true }).first().click();
  };
  await send("/roles", { Name: given.hostile, Keys: "agent: codex" }, "Save role");
  await page.locator("#notes-name", { hasText: "cannot name a role" }).waitFor();
  assert.equal(await page.getByLabel("Keys").inputValue(), "agent: codex");
  for (const [path, typed, button, result] of [
    ["/roles", { Name: "coder", Keys: "agent: codex" }, "Save role", "coder"],
    ["/agents", { Name: "mine", "Package or URL": "made-up" }, "Register", "npm made-up"],
    ["/secrets", {}, "Delete", "No secrets yet"],
    ["/secrets", { Name: "OTHER", Value: given.closing }, "Save secret", "OTHER"],
    ["/environments", { Name: "rust", Keys: "setup: cargo fetch" }, "Save", "setup: cargo fetch"],
    ["/sources", {}, "Delete", "No sources yet"],
    ["/connections", {}, "Test", "phone (works|does not work)"],
    ["/contexts/notes", { Document: "Newer" }, "Save a new version", "Version 2"],
    ["/users", { Name: "second" }, "Add user", "Deactivate"],
    ["/keys", { Name: "second" }, "Make key", "rk_[0-9a-f]{64}"],
    ["/inbox", {}, "Mark all as read", "Nothing to read"],
  ]) {
    await send(path, typed, button);
    await page.getByText(new RegExp(result)).first().waitFor();
  }
});
