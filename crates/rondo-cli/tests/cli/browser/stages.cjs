const { given, inBrowser } = require("./session.cjs");

inBrowser(async (page, inspect) => {
  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

  await page.goto(given.link);
  await see("main", "Loops");
  await page.goto(`/runs/${given.run}`);
  await see("h2", "The run needs approval to go on");
  await see(".approval", given.hostile);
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
  await see("table", "Per merged change");
  await inspect("loop-agents");
});
