const { assert, given, inBrowser } = require("./session.cjs");

inBrowser(async (page, inspect) => {
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

  await page.goto(given.link);
  await see("main", "Needs attention");
  await page.goto(`/runs/${given.run}`);
  await inspect("run-asking");
  await press(given.hostile);
  await see("#transcript", given.hostile);
  await see("h1", "needs input");

  await page.goto("/inbox");
  await inspect("inbox-question");
  await page.getByPlaceholder("Your answer").first().fill(`Write fixed. ${given.closing}`);
  await page.getByRole("button", { name: "Send" }).first().click();
  await see("h2", "This result needs approval");
  await see(".diff [data-mark='+']", "fixed");
  await inspect("run-waiting");

  const draft = page.getByLabel("Message to the agent");
  await draft.fill("Add a note.");
  await press("Send");
  await see("li.row", "Add a note.");
  await draft.fill("A draft");
  await see(".diff, summary", "note.txt");
  await see("h2", "This result needs approval");
  assert.equal(await draft.inputValue(), "A draft");

  await press("Approve");
  await see("h1", "verified");
  await inspect("run-approved");
});
