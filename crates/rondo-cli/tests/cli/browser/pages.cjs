// Visits every page as an admin, a member and a reader.

const { assert, given, keyOf, scenarios } = require("./session.cjs");

const isEmpty = given.state === "empty";
const FORMS = ["/connections/new", "/connections/new?type=github", "/environments/new", "/roles/new"];
const FOR_ADMINS = /^\/(users|keys)$|^(?!\/loops).*\/new/;
const FOR_WRITERS = /^\/loops\/(new|.*\/edit)/;
let paths;

/** Checks that each page opens for whom it is meant, and offers no form to a reader. */
async function visitAll({ go, count, inspect }, role, isRefused, looks) {
  for (const [index, path] of paths.entries()) {
    assert.equal((await go(path)).status(), path === "/nowhere" ? 404 : isRefused(path) ? 403 : 200, `${role} ${path}`);
    if (role === "reader") assert.equal(await count("main form[method=post] button:visible"), 0, path);
    const name = `${given.state}-${role}-${index}${path.replace(/[0-9a-f-]{36}/, "").replace(/\W+/g, "-")}`;
    if (!isRefused(path)) await inspect(name, looks);
  }
}

const asAdmin = {
  async "an admin signs in, and sees every page"({ signIn }) {
    const tab = await signIn(null);
    const { page, go, fill, see, inspect } = tab;
    await go("/inbox");
    await fill({ "API key": "wrong" });
    await page.keyboard.press("Enter");
    await see(".error", "not a key which works");
    if (isEmpty) await inspect("sign-in");
    await fill({ "API key": given.key });
    await page.keyboard.press("Enter");
    await page.waitForURL("/inbox");

    const menu = await page
      .locator("nav[aria-label=Main] a")
      .evaluateAll((links) => links.map((link) => link.pathname));
    assert.equal(menu.length, 16);
    paths = [...menu, "/pulls", "/loops/new", ...(isEmpty ? ["/nowhere"] : ["/start", ...FORMS, ...given.more])];
    await visitAll(tab, "admin", () => false, isEmpty ? ["light-wide"] : undefined);
  },
};

const whenFull = {
  async "a member sees all but the admins' pages"({ signIn }) {
    const tab = await signIn(await keyOf("member", "member", ["read", "fire", "write"]));
    await visitAll(tab, "member", (path) => FOR_ADMINS.test(path), ["dark-wide"]);
  },

  async "a reader sees no button"({ signIn }) {
    const tab = await signIn(await keyOf("reader", "member", ["read"]));
    await visitAll(tab, "reader", (path) => FOR_ADMINS.test(path) || FOR_WRITERS.test(path), ["light-narrow"]);
  },

  async "a tool call is beside its result, and an artifact is only downloaded"({ page, go, find, see }) {
    await go(given.run);
    const call = find("#transcript .tool", "shell");
    await call.locator("summary").press("Enter");
    const [input, result] = [call.locator("pre.call"), call.locator("pre.result")];
    for (const part of [input, result]) assert.ok((await part.innerText()).includes(given.closing));
    assert.equal((await input.boundingBox()).y, (await result.boundingBox()).y);
    await see("#hosts td", "refused.invalid:443");
    for (const name of ["page.html", "image.svg"]) {
      const download = page.waitForEvent("download");
      await page.evaluate((url) => location.assign(url), `${given.run}/artifacts/${name}`);
      assert.equal((await download).suggestedFilename(), name);
    }
  },
};

scenarios(isEmpty ? asAdmin : { ...asAdmin, ...whenFull });
