const { assert, given, scenarios } = require("./session.cjs");

scenarios({
  async "a loop full of hostile text is made, watched and stopped"({ page, field, press, see, inspect }) {
    const { hostile, closing } = given;

    await page.goto("/loops/new");
    await press("Create loop");
    await see("#notes-instructions", "no task");

    await page.getByText("Run a command of your own").click();
    await field("Agent").selectOption("");
    const ticking = "for tick in $(seq 9999); do echo tick $tick; sleep 0.2; done";
    const typed = {
      Name: hostile,
      Instructions: closing,
      Repository: given.repo,
      Command: `echo fixed > status.txt; echo '${hostile}' | tee new.txt; ${ticking}`,
      Checks: `echo '${hostile}'`,
      Schedule: hostile,
      "Time zone": hostile,
      "Dollars a day": hostile,
      Model: hostile,
    };
    for (const [label, text] of Object.entries(typed)) await field(label).fill(text);
    await see("#notes-model", "is not a model's name");
    await see("#notes-schedule-0 .error");
    await see("#notes-day_usd", "is not an amount of dollars");
    await inspect("editor-faults");

    const mended = { Model: "", Schedule: "monthly on 1 at 6am", "Time zone": "Europe/Berlin", "Dollars a day": "12" };
    for (const [label, text] of Object.entries(mended)) await field(label).fill(text);
    await see("#forecast", /\$12\.00.*\$372\.00 a month.*06:00.*Europe\/Berlin/);
    await press("Rehearse");
    await see("#rehearsal", "Worst case");
    await inspect("editor-rehearsed");

    await press("Edit as text");
    const file = await field("Loop file").inputValue();
    await field("Loop file").fill(file.replace("checks:", "cheks:"));
    await see("#unplaced", /Line \d+: cheks: .*did you mean checks/);
    await field("Loop file").fill(file);
    await press("Edit in a form");
    await press("Create loop");
    await see("h1", "Active");
    const loop = page.url();

    await press("Run now");
    await see("#transcript", hostile);
    const ticks = (await page.locator("#transcript").innerText()).match(/^tick \d+$/gm)?.length ?? 0;
    await page.evaluate(() => Object.assign(window, { isSamePage: true }));
    await see("#transcript", `tick ${ticks + 8}`);
    const seen = (await page.locator("#transcript").innerText()).match(/(?<=^tick )\d+$/gm).map(Number);
    assert.deepEqual(
      seen,
      [...seen.keys()].map((index) => index + 1),
    );
    await inspect("run-live");

    // This comes from outside, so that the page has to notice by itself.
    await page.request.post(`${page.url()}/cancel`, { headers: { origin: given.url } });
    await see("h1", "stopped");
    await see(".diff [data-mark='-']", "broken");
    await see(".diff [data-mark='+']", hostile);
    await see("#transcript h3", "The run was cancelled");
    assert.ok(await page.evaluate(() => window.isSamePage));
    await inspect("run-cancelled");

    await page.goto(loop);
    await press("Run now");
    await see("#transcript", "tick 1");
    await page.goto(loop);
    await press("Stop");
    await see(".receipt", /Confirmed.*Processes left0Agents cut off from their model1Triggers switched off1/);
    await inspect("loop-stopped");
  },
});
