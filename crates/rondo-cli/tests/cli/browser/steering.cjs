const { assert, given, scenarios } = require("./session.cjs");

scenarios({
  async "a question is answered, and a result is sent back and approved"({ page, press, see, inspect }) {
    await page.goto(`/runs/${given.run}`);
    await inspect("run-asking");
    await press(given.hostile);
    await see("#transcript", given.hostile);
    await see("h1", "The agent has a question");

    await page.goto("/inbox");
    await inspect("inbox-question");
    await page.getByPlaceholder("Your answer").first().fill(`Write fixed. ${given.closing}`);
    await page.getByRole("button", { name: "Send" }).first().click();
    await see(".toast", "Sent");
    await page.goto("/");
    await page.locator("#needs .row", { hasText: "Needs approval" }).locator(".title").click();
    await see("h1", "This result needs approval");
    await see(".diff [data-mark='+']", "fixed");
    await inspect("run-waiting");

    await page.goto(new URL(page.url()).pathname);
    const draft = page.getByLabel("Message to the agent");
    await draft.fill("Add a note.");
    await press("Send");
    await see("#sent", "Add a note.");
    await draft.fill("A draft");
    await see(".diff, summary", "note.txt");
    await see("h1", "This result needs approval");
    assert.equal(await draft.inputValue(), "A draft");

    await press("Approve");
    await see("h1", "verified");
    await inspect("run-approved");
  },
});
