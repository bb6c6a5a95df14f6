//! `rondo ls`, `show`, `why` and `pulls`: the commands that only read loops.

use std::collections::HashMap;

use anyhow::Result;
use rondo_api::{FireList, LoopView, PullRequestList};
use rondo_core::{
    delivery::pulls::Pull,
    fire::Fire,
    loops::{agent_totals::AgentTotals, naming},
};
use serde_json::{Value, json};

use crate::{
    commands::remote::{
        client::{Answer, Client, FULL_PAGE},
        print::{self, Column, Printer, columns},
        remedies,
    },
    show,
};

const LOOP_COLUMNS: &[Column<LoopView>] = columns!(loop_: LoopView =>
    name = loop_.keys.get("name"), status, finished_runs, next_slot, status_reason, awaits = loop_.backoff,
);

const FIRE_COLUMNS: &[Column<Fire>] = columns!(fire: Fire =>
    created_at,
    source,
    fired_by,
    verdict = fire.admission.verdict,
    reason = fire.admission.reason,
    count,
    detail = fire.admission.detail,
    run_id,
);

const AGENT_COLUMNS: &[Column<AgentTotals>] = columns!(totals: AgentTotals =>
    agent, model, runs, wins, merges,
    cost = print::cost(totals.usd),
    cost_per_merged_change = (totals.merges > 0).then(|| print::cost(totals.usd_per_merged)),
);

pub(crate) async fn list(client: &Client, print: &Printer) -> Result<()> {
    let answers = client.all::<LoopView>("loops").await?;
    if print.json {
        show::json(&answers);
        return Ok(());
    }
    let mut loops = answers.iter().map(Answer::read).collect::<Result<Vec<LoopView>>>()?;
    qualify_shared_names(&mut loops);
    print::table(&loops, LOOP_COLUMNS);
    Ok(())
}

/// Gives each loop that shares its name the one by which the other commands find it.
fn qualify_shared_names(loops: &mut [LoopView]) {
    let name_of = |loop_: &LoopView| loop_.keys.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
    let mut repositories: HashMap<String, Vec<String>> = HashMap::new();
    for loop_ in loops.iter() {
        repositories.entry(name_of(loop_)).or_default().extend(loop_.repository.clone());
    }
    for loop_ in loops {
        let name = name_of(loop_);
        let all = &repositories[&name];
        if let Some(own) = loop_.repository.as_deref().filter(|_| all.len() > 1) {
            let qualified = naming::qualified(&name, own, all);
            loop_.keys.insert("name".into(), qualified.into());
        }
    }
}

pub(crate) async fn show(client: &Client, print: &Printer, name: &str) -> Result<()> {
    let answer = client.get::<LoopView>(&client.loop_path(name).await?).await?;
    if print.json {
        show::json(&answer);
        return Ok(());
    }
    let mut fields = json!(answer);
    fields["agents"] = Value::Null;
    print::fields(&fields);
    let agents = answer.read()?.agents;
    if !agents.is_empty() {
        show::out("");
        print::table(&agents, AGENT_COLUMNS);
    }
    Ok(())
}

pub(crate) async fn fires(client: &Client, print: &Printer, name: &str) -> Result<()> {
    let page = client.get::<FireList>(&format!("{}/fires", client.loop_path(name).await?)).await?;
    let fires = page.items::<Fire>("fires")?;
    print.table(&fires, FIRE_COLUMNS)?;
    if print.json {
        return Ok(());
    }
    let Some(latest) = fires.first() else {
        show::note(
            "nothing has fired the loop yet; `rondo ls` shows its next slot, and `rondo events ls` what has come in",
        );
        return Ok(());
    };
    if let Some(remedy) = remedies::for_fire(latest.read()?.admission.reason, name) {
        show::note(&format!("if the cause of the latest fire's verdict still holds, {remedy}"));
    }
    Ok(())
}

pub(crate) async fn pulls(client: &Client, print: &Printer, name: &str) -> Result<()> {
    let page = client.get_with(&format!("{}/pull_requests", client.loop_path(name).await?), &FULL_PAGE).await?;
    if print.json {
        show::json(&page);
        return Ok(());
    }
    let PullRequestList { pull_requests, totals, .. } = page.read()?;
    print::table(&pull_requests, columns!(pull: Pull => state, rounds, url, title));
    let spent = print::cost(totals.usd);
    show::out(format_args!(
        "\n{} open, {} merged, {} closed. Spent: {spent}",
        totals.open, totals.merged, totals.closed
    ));
    if totals.merged != 0 {
        show::out(format_args!("Cost per merged change: {}", print::cost(totals.usd_per_merged)));
    }
    Ok(())
}
