//! `rondo check`: validates a loop file or a `tessl.json` offline.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use console::style;
use jiff::{Timestamp, tz::TimeZone};
use rondo_app::{Clock, read_prices};
use rondo_compat::{
    import,
    tessl::{Home, read_manifest},
};
use rondo_core::{
    definition::{Agent, AgentConfig, Definition, SkillRef, Stage, StageAgent},
    events::ForgeKind,
    loops::forecast::{Forecast, WorstCase},
    money::Usd,
    prices::{self, Prices},
    text::{counted, one_line},
    units::{self, show_count, show_duration},
};
use rondo_gateway::Upstreams;
use serde::Serialize;
use serde_json::json;

use crate::{
    invalid_file::InvalidFile,
    loop_source::{self, LoopSource},
    show,
};

/// A stand-in for the repository that a `tessl.json` will be synced from.
const ANY_REPOSITORY: &str = "https://example.com/owner/name";

#[derive(clap::Args)]
#[command(
    after_help = "It needs no server, and shows the loop's stages, its candidates and its next ten scheduled times. Exits with 0 for a valid loop, and with 2 after listing every problem."
)]
pub(crate) struct Args {
    /// The loop file, or a tessl.json
    file: PathBuf,

    /// List the slots after this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| units::moment(text, &TimeZone::UTC))]
    from: Option<Timestamp>,
}

/// What `--json` prints for each valid loop.
#[derive(Serialize)]
struct CheckedLoop<'a> {
    name: &'a str,
    next: Vec<Timestamp>,
    worst_case: CostCeiling,
    by_schedule: Option<WorstCase>,
    warnings: Vec<String>,
}

/// The most that a loop can cost. Both figures are null if its model has no price.
#[derive(Serialize)]
struct CostCeiling {
    day_usd: Option<Usd>,
    month_usd: Option<Usd>,
}

pub(crate) fn run(args: &Args, data: Option<&Path>, json: bool) -> Result<ExitCode> {
    let prices = data.map_or_else(|| Ok(Prices::with_overrides(b"")?), read_prices)?;
    let upstreams = Upstreams::of_host();
    let definitions = load(&args.file, &prices, &upstreams).inspect_err(|error| {
        if let Some(InvalidFile { problems, .. }) = error.downcast_ref().filter(|_| json) {
            show::json(&json!({"problems": problems}));
        }
    })?;
    let from = args.from.unwrap_or_else(|| Clock::system().now());
    let mut loops = Vec::new();
    for definition in &definitions {
        let is_priced = upstreams.unpriced_model(&prices, definition).is_none();
        let Forecast { next, worst_case, by_schedule, .. } = Forecast::of(definition, is_priced, from);
        if !json {
            describe(definition, &next, worst_case, by_schedule);
        }
        let mut warnings = if loop_source::is_json(&args.file) {
            [import::unresolved(definition), missing_skills(definition, &args.file)].concat()
        } else {
            likely_mistakes(definition)
        };
        warnings.extend(estimated_prices(definition, &prices, &upstreams));
        warnings.iter().for_each(|warning| show::note(&format!("{}: {warning}", definition.name)));
        let worst_case = CostCeiling {
            day_usd: worst_case.map(|worst| worst.day_usd),
            month_usd: worst_case.map(|worst| worst.month_usd),
        };
        loops.push(CheckedLoop { name: &definition.name, next, worst_case, by_schedule, warnings });
    }
    if json {
        show::json(&json!({"loops": loops}));
    } else if loops.is_empty() {
        show::out("The file is valid, and has no action, trigger or schedule.");
    }
    Ok(ExitCode::SUCCESS)
}

fn load(path: &Path, prices: &Prices, upstreams: &Upstreams) -> Result<Vec<Definition>> {
    if !loop_source::is_json(path) {
        return Ok(vec![LoopSource::read_priced(path, prices, upstreams)?.definition().clone()]);
    }
    let home = Home { repo: Some(ANY_REPOSITORY), forge: ForgeKind::Github };
    let bytes = loop_source::read_bytes(path)?;
    let entries = read_manifest(&bytes, &home).map_err(|problems| InvalidFile::new(path, &bytes, problems))?;
    Ok(entries.into_iter().map(|entry| entry.definition).collect())
}

/// Warns of what is valid in a loop file, but is likely to be a mistake.
fn likely_mistakes(definition: &Definition) -> Vec<String> {
    let agents = definition
        .agents()
        .filter_map(|config| config.program.as_ref())
        .filter(|agent| matches!(agent, Agent::Registered { .. }));
    let instructions = definition.stages.iter().map(|stage| &stage.instructions).chain([&definition.instructions]);
    let mut instructions = instructions.map(|text| text.replace("{{ ", "{{"));
    let has_template = instructions.any(|text| text.contains("{{event.") || text.contains("{{inputs."));
    let unfilled =
        "nothing is filled into the instructions: the prompt carries payloads and `inputs` below them, as data";
    let unregistered =
        agents.map(|agent| format!("`{agent}` is not built in, so it must be registered with `rondo agents add`"));
    let unregistered: BTreeSet<String> = unregistered.collect();
    let has_candidates = definition.stages.iter().any(Stage::has_candidates);
    let has_judge =
        definition.all_checks().next().is_some() || definition.metric.is_some() || definition.reviewer.is_some();
    let unjudged = "with no checks, metric or reviewer, only the size of its change decides which candidate wins";
    let others = [(has_template, unfilled), (has_candidates && !has_judge, unjudged)].into_iter();
    let others = others.filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned());
    unregistered.into_iter().chain(definition.schedule_warnings()).chain(others).collect()
}

/// Warns of each model whose price is only an estimate.
fn estimated_prices(definition: &Definition, prices: &Prices, upstreams: &Upstreams) -> Vec<String> {
    let warn = |config: &AgentConfig| {
        let model = config.model()?;
        upstreams.price(prices, config, model)?.estimated.then(|| prices::estimate_note(model))
    };
    definition.agents().filter_map(warn).collect::<BTreeSet<_>>().into_iter().collect()
}

fn describe(
    definition: &Definition,
    next: &[Timestamp],
    worst_case: Option<WorstCase>,
    by_schedule: Option<WorstCase>,
) {
    let row = |label: &str, value: &str| show::out(format_args!("  {label:<12}{}", one_line(value, 300)));
    show::out(format_args!("{} {} is valid", style("✓").green().bold(), style(one_line(&definition.name, 400)).bold()));

    let limits = &definition.limits;
    for (index, stage) in definition.stages.iter().enumerate() {
        match (&definition.stages[..], &stage.agents[..]) {
            ([_], [StageAgent { config, .. }]) => {
                let program = config.program.as_ref().map(ToString::to_string);
                let parts = [program, config.command.clone(), config.model().map(str::to_owned)];
                row("Agent", &parts.into_iter().flatten().collect::<Vec<_>>().join(", "));
            }
            ([_], _) => row("Agents", &stage.in_words()),
            _ => row(
                if index == 0 { "Stages" } else { "" },
                &format!("{}. {}: {}", index + 1, stage.name, stage.in_words()),
            ),
        }
        stage.checks.iter().for_each(|check| row("", &format!("   must pass: {check}")));
    }
    match definition.checks.as_slice() {
        [] => row("Checks", "none, so no run can be verified"),
        checks => {
            checks.iter().enumerate().for_each(|(index, check)| row(if index == 0 { "Checks" } else { "" }, check))
        }
    }
    if definition.stages.len() > 1 && !definition.checks.is_empty() {
        row("", &format!("a failure goes back to `{}`", definition.stages[definition.stages.last_agent()].name));
    }
    let usd = limits.caps.run.usd.filter(|_| worst_case.is_some()).map(|usd| format!("{usd}, ")).unwrap_or_default();
    let time = show_duration(limits.run.time);
    let tokens = show_count(limits.caps.run.tokens.unwrap_or_default());
    let attempts = counted(limits.run.attempts, "attempt");
    match definition.working_agents().count() {
        1 => row("Each run", &format!("up to {usd}{tokens} tokens, {time}, {attempts}")),
        _ => row("Each run", &format!("up to {usd}{tokens} tokens, {time} in all, and {attempts} for each agent")),
    }
    for stage in definition.stages.iter().filter(|stage| stage.has_candidates()) {
        let count = stage.agents.len() as u64;
        let share = limits
            .caps
            .run
            .usd
            .filter(|_| worst_case.is_some())
            .map(|usd| format!(", at first up to {}", Usd(usd.0 / count)));
        row(
            "",
            &format!("each of {count} candidates gets an equal share of what is left{}", share.unwrap_or_default()),
        );
    }
    match worst_case {
        Some(WorstCase { day_usd, month_usd }) => row("Worst case", &format!("{day_usd} a day, {month_usd} a month")),
        None => row("Worst case", "unknown: a local model has no price, so only the token limits hold it"),
    }
    if let Some(WorstCase { day_usd, month_usd }) = by_schedule.filter(|_| by_schedule != worst_case) {
        row("", &format!("{day_usd} a day, {month_usd} in the next 31, if only its schedule fires it"));
    }
    for (index, slot) in next.iter().enumerate() {
        let local = slot.to_zoned_datetime(definition.zone());
        row(if index == 0 { "Next slots" } else { "" }, &local.strftime("%a %F %T %Z").to_string());
    }
}

/// Warns of each skill that is to come from the repository and is not there. The file lies at the repository's top.
fn missing_skills(definition: &Definition, file: &Path) -> Vec<String> {
    let skills = definition.variants().into_iter().flat_map(|variant| variant.equipment.skills.clone());
    let folders =
        skills.filter_map(|skill| if let SkillRef::Repository { folder, .. } = skill { Some(folder) } else { None });
    let missing: BTreeSet<PathBuf> = folders.filter(|folder| !file.with_file_name(folder).is_dir()).collect();
    missing.iter().map(|folder| format!("there is no folder {} here; commit its skill", folder.display())).collect()
}
