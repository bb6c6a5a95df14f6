//! `rondo import`: writes loop files from another product's.

use std::{
    env,
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use rondo_app::Clock;
use rondo_compat::{
    import::{self, Imported},
    tessl::{Home, MANIFEST},
};
use rondo_core::{
    definition::{slug, write_file},
    events::ForgeKind,
    problem::Problem,
    text::one_line,
};
use rondo_forge::Checkout;
use serde_json::json;

use crate::{
    loop_source::{self, Invalid},
    show,
};

#[derive(clap::Args)]
#[command(after_help = "It overwrites nothing, and lists whatever needs a hand.")]
pub(crate) struct Args {
    file: PathBuf,

    /// The folder to write to [default: .rondo, in this repository]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(crate) async fn run(Args { file, out }: &Args, json: bool) -> Result<ExitCode> {
    let here = env::current_dir()?;
    let checkout = Checkout::containing(&here).await.unwrap_or(Checkout { root: here.clone() });
    let repo = checkout.origin().await.unwrap_or_else(|| checkout.root.display().to_string());
    let all = import::read(
        &loop_source::bytes(file)?,
        &Home { repo: Some(&repo), forge: ForgeKind::Github },
        Clock::system().now(),
    )
    .map_err(|problems| Invalid { path: file.clone(), problems })?;

    let folder = out.clone().unwrap_or_else(|| checkout.root.join(".rondo"));
    let mut files = Vec::<(PathBuf, String, Imported)>::new();
    for mut imported in all {
        if !repo.contains("://")
            && imported.definition.equipment.layout.is_some()
            && !imported.definition.deliver.writes()
        {
            imported.notes.push("this repository has no web address as its `origin`, so the loop opens no pull request; add `deliver`, and check `repos`".into());
        }
        let path = folder.join(format!("{}.md", slug(&imported.definition.name)));
        let mut keys = imported.definition.keys().clone();
        let path = path.strip_prefix(&here).unwrap_or(&path).to_owned();
        // That is what a file with none works on, wherever its repository is cloned.
        keys.as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, value| key != "repos" || *value != json!([repo])));
        loop_source::check_free(&path)?;
        if files.iter().any(|(other, ..)| *other == path) {
            bail!(Problem::new(format!("two loops would both be {}", show::quoted(&path)), "rename one"));
        }
        files.push((path, write_file(&keys)?, imported));
    }
    files.iter().try_for_each(|(path, text, _)| loop_source::write_new(path, text))?;

    if json {
        let entry = |(path, _, it): &(PathBuf, String, Imported)| json!({"name": it.definition.name, "file": path, "notes": it.notes});
        show::json(&json!({"loops": files.iter().map(entry).collect::<Vec<_>>()}));
    }
    for (path, _, imported) in files.iter().filter(|_| !json) {
        show::out(format_args!("Wrote {}", show::quoted(path)));
        imported.notes.iter().for_each(|note| show::out(format_args!("  - {}", one_line(note, 500))));
    }
    if path::absolute(file)? == checkout.root.join(MANIFEST) {
        show::note(&format!("take these loops out of {MANIFEST} in the same commit, or a sync finds each twice"));
    }
    Ok(ExitCode::SUCCESS)
}
