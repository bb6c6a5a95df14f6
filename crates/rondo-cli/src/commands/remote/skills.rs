//! `rondo skills`: the skills that the org has uploaded, and the built-in ones.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use flate2::{Compression, write::GzEncoder};
use reqwest::Method;
use rondo_api::{Deleted, SkillList};
use rondo_core::{
    catalog::skills::{self, UploadedSkill},
    definition::plain_name,
    problem::Problem,
};
use serde::Serialize;
use serde_json::json;
use walkdir::WalkDir;

use super::{
    client::Client,
    print::{self, Printer, columns},
};
use crate::show;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List every version, and the built-in skills
    Ls,
    /// Upload a folder that holds a SKILL.md, as the next version of the skill that it names
    Upload {
        /// The skill's folder
        folder: PathBuf,
    },
    /// Delete every version of a skill
    Rm {
        /// The skill's name
        #[arg(value_parser = plain_name)]
        name: String,
    },
}

/// A row of `rondo skills ls`. A built-in skill has no version and no digest.
#[derive(Serialize)]
struct ListedSkill {
    name: String,
    version: Option<u64>,
    uploaded_by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Ls => list(client, print).await?,
        Command::Upload { folder } => {
            let archive = pack(&folder).map_err(|error| {
                let remedy = "give the path of a folder that you may read, and that has a SKILL.md";
                Problem::new(format!("cannot read {}: {error:#}", folder.display()), remedy)
            })?;
            let uploaded = client.post_bytes("/skills", archive).await?;
            print.row(&uploaded, columns!(skill: UploadedSkill => name, version, digest))?;
        }
        Command::Rm { name } => {
            print.confirmation(&client.call_bare::<Deleted>(Method::DELETE, &format!("/skills/{name}")).await?);
        }
    }
    Ok(())
}

async fn list(client: &Client, print: &Printer) -> Result<()> {
    let built_in = client.get::<SkillList>("/skills?limit=1").await?.read()?.built_in;
    let built_in = built_in.into_iter().map(|name| ListedSkill {
        name,
        version: None,
        uploaded_by: "(built in)".into(),
        digest: None,
    });
    let uploaded = client.all::<UploadedSkill>("skills").await?;
    if print.json {
        let uploaded = uploaded.iter().map(|skill| json!(skill));
        show::json(&uploaded.chain(built_in.map(|skill| json!(skill))).collect::<Vec<_>>());
        return Ok(());
    }
    let mut rows = Vec::new();
    for skill in uploaded {
        let UploadedSkill { name, version, uploaded_by, digest, .. } = skill.read()?;
        rows.push(ListedSkill { name, version: Some(version), uploaded_by, digest: Some(digest) });
    }
    rows.extend(built_in);
    print::table(&rows, columns!(skill: ListedSkill => name, version, uploaded_by, digest));
    Ok(())
}

/// Packs a skill's folder, or the folder of a `SKILL.md`, as a tgz archive. Hidden files, such as `.env`, stay behind.
fn pack(path: &Path) -> Result<Vec<u8>> {
    let path = path.canonicalize()?;
    let folder = path.parent().filter(|_| path.ends_with(skills::FILE)).unwrap_or(&path);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.follow_symlinks(false);
    archive.sparse(false);
    for entry in WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry?;
        archive.append_path_with_name(entry.path(), entry.path().strip_prefix(folder)?)?;
    }
    Ok(archive.into_inner()?.finish()?)
}
