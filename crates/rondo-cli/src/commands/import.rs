//! `rondo import`: writes loop files from another product's definitions.

use std::{
    env,
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use rondo_app::Clock;
use rondo_compat::{
    import,
    tessl::{Home, MANIFEST},
};
use rondo_core::{
    definition::{slug, write_file},
    events::ForgeKind,
    problem::Problem,
    text::one_line,
};
use rondo_forge::Checkout;
use serde::Serialize;
use serde_json::json;

use crate::{invalid_file::InvalidFile, loop_source, show};

const NO_ORIGIN: &str = "this repository has no web address as its `origin`, so the loop opens no pull request; \
    add `deliver`, and check `repos`";

#[derive(clap::Args)]
#[command(after_help = "It overwrites nothing, and lists what you must still set up by hand.")]
pub(crate) struct Args {
    /// A tessl.json, or a file with the JSON that PostHog or Tessl gives for one loop
    file: PathBuf,

    /// The folder to write to [default: .rondo, in this repository]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// A loop file that is about to be written. All but its text is what `--json` prints.
#[derive(Serialize)]
struct NewFile {
    name: String,
    #[serde(rename = "file")]
    path: PathBuf,
    notes: Vec<String>,
    #[serde(skip)]
    text: String,
}

pub(crate) async fn run(Args { file, out }: &Args, json: bool) -> Result<ExitCode> {
    let here = env::current_dir()?;
    let checkout = Checkout::containing(&here).await.unwrap_or(Checkout { root: here.clone() });
    let repo = checkout.origin().await.unwrap_or_else(|| checkout.root.display().to_string());
    let bytes = loop_source::read_bytes(file)?;
    let home = Home { repo: Some(&repo), forge: ForgeKind::Github };
    let loops = import::read(&bytes, &home, Clock::system().now())
        .map_err(|problems| InvalidFile::new(file, &bytes, problems))?;

    let folder = out.clone().unwrap_or_else(|| checkout.root.join(".rondo"));
    let mut new_files = Vec::<NewFile>::new();
    for import::Imported { definition, mut notes } in loops {
        if !repo.contains("://") && definition.equipment.layout.is_some() && !definition.deliver.writes() {
            notes.push(NO_ORIGIN.into());
        }
        let path = folder.join(format!("{}.md", slug(&definition.name)));
        let path = path.strip_prefix(&here).unwrap_or(&path).to_owned();
        let mut keys = definition.keys().clone();
        // A file with no `repos` works on the repository that holds it, wherever that is cloned.
        if let Some(keys) = keys.as_object_mut() {
            keys.retain(|key, value| key != "repos" || *value != json!([repo]));
        }
        loop_source::ensure_absent(&path)?;
        if new_files.iter().any(|other| other.path == path) {
            bail!(Problem::new(format!("two loops would both be {}", show::quoted(&path)), "rename one"));
        }
        new_files.push(NewFile { name: definition.name.clone(), path, notes, text: write_file(&keys)? });
    }
    new_files.iter().try_for_each(|new| loop_source::write_new(&new.path, &new.text))?;

    if json {
        show::json(&json!({"loops": new_files}));
    } else {
        for new in &new_files {
            show::out(format_args!("Wrote {}", show::quoted(&new.path)));
            new.notes.iter().for_each(|note| show::out(format_args!("  - {}", one_line(note, 500))));
        }
    }
    if path::absolute(file)? == checkout.root.join(MANIFEST) {
        show::note(&format!("take these loops out of {MANIFEST} in the same commit, or a sync finds each twice"));
    }
    Ok(ExitCode::SUCCESS)
}
