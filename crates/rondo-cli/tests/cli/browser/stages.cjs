const { given, scenarios } = require("./session.cjs");

scenarios({
  async "a plan is approved, and the candidates move while they run"({ page, see, inspect }) {
    await page.goto(`/runs/${given.run}`);
    await see("h1", "The run needs approval to go on");
    await see("#to-approve", given.hostile);
    await see("#stage-2", "pending");
    await inspect("run-between-stages");

    await page.getByRole("button", { name: "Approve", exact: true }).click();
    await see("#candidate-3", "It is the smallest change");
    await see("h1", "verified");
    await see("#candidate-1", "failed");
    await page.locator("#candidate-2 > summary").click();
    await see("#candidate-2 a", "Its patch");
    await inspect("run-candidates");

    await page.goto(`/loops/${given.loop}`);
    await see("table", "Per merge");
    await inspect("loop-agents");
  },
});
