const { api, assert, given, makeLoop, scenarios } = require("./session.cjs");

scenarios({
  async "an event template is finished after its forge is connected"({
    page,
    go,
    fill,
    find,
    press,
    follow,
    see,
    holds,
  }) {
    await go("/loops/new?template=implement");
    await fill({ Repository: given.forgeRepo });
    await press("Create loop");
    await follow("Open Connections");
    await follow("New connection");
    await find(".gallery a", "Gitea").click();
    await fill({ Address: given.connection.url, Token: given.connection.token });
    await press("Save");
    await see(".toast", "gitea works");
    await page.reload();
    await see(".row", /Works.*Tested just now.*Token is set/);

    await go("/loops/new?template=implement");
    await holds("Repository", given.forgeRepo);
    await fill({ Repository: `${given.forgeRepo}-mistyped` });
    await see("#editor", /mistyped.*(not|no) /);
    await fill({ Repository: given.forgeRepo });
    await press("Create loop");
    await see(".toast", "The loop is created");
    assert.match(JSON.stringify((await api("GET /v1/loops")).loops[0].triggers), /"forge:/);
    await go("/connections");
    await see(".row", "Used by implement");
  },

  async "an open pull request is ready to review, with its evidence"({ go, see, link, inspect }) {
    const keys = { repos: given.forgeRepo, command: given.fix, checks: given.fixed, deliver: "pull_request" };
    const run = await (await makeLoop(keys)).run();
    for (const path of ["/", "/pulls"]) {
      await go(path);
      await see(".row", /Pull request #\d+.*1 check passed/);
      assert.equal(await link("Open pull request").getAttribute("href"), run.deliveries[0].url);
    }
    await inspect("pulls");
  },
});
