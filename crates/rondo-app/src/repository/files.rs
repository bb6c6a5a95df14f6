//! Reads the loop files of a repository's default branch.

use anyhow::{Context, Result, ensure};
use rondo_core::{
    adapters::Declaration,
    definition::{Definition, LoopFile},
    events::ForgeKind,
    ids::ProjectId,
    problem::Problem,
    run::Base,
};
use serde_json::{Map, json};

use crate::{
    App,
    resources::forges::{self, ForgeClient, mirror_of},
};

pub(super) const FOLDER: &str = ".rondo";
const MOST_FILES: usize = 1000;

/// A file of the repository, and the loops that it declares or what is wrong with it.
pub(super) struct DeclaringFile {
    pub(super) path: String,
    pub(super) loops: Result<Vec<Declaration>, Vec<Problem>>,
}

pub(super) async fn fetch_head(
    app: &App,
    project: ProjectId,
    client: Option<&ForgeClient>,
    repo: &str,
) -> Result<Base> {
    let base = mirror_of(project, [repo]);
    let commit = app.mirrors.fetch_from(&base, &forges::remote(app, client, repo).await?, "HEAD").await?;
    Ok(Base { commit: commit.with_context(|| format!("{repo} has no commit on its default branch"))?, ..base })
}

/// Reads Rondo's own loop files, and the manifests of other products for which there is an adapter.
pub(super) async fn read_all(app: &App, head: &Base, repo: &str, forge: ForgeKind) -> Result<Vec<DeclaringFile>> {
    let manifest_at = |path: &str| app.adapters.manifests.iter().find(|manifest| manifest.path == path);
    let places: Vec<&str> = app.adapters.manifests.iter().map(|manifest| manifest.path).chain([FOLDER]).collect();
    let mut paths = app.mirrors.paths(head, &places).await?;
    paths.retain(|path| manifest_at(path).is_some() || loop_name(path).is_some());
    ensure!(
        paths.len() <= MOST_FILES,
        "{FOLDER} has {} loop files, and a repository may have {MOST_FILES}",
        paths.len()
    );
    let mut files = Vec::new();
    for path in paths {
        let loops = match (app.mirrors.read(head, &path).await, manifest_at(&path)) {
            (Ok(bytes), Some(manifest)) => (manifest.read)(&bytes, repo, forge),
            (Ok(bytes), None) => read_loop_file(&bytes, loop_name(&path).unwrap_or_default(), repo),
            (Err(error), _) => Err(vec![error.downcast::<Problem>()?]),
        };
        files.push(DeclaringFile { path, loops });
    }
    Ok(files)
}

/// Gives the name that a loop takes from its file's path, if that is a loop file's.
fn loop_name(path: &str) -> Option<&str> {
    let (stem, ending) = path.strip_prefix(FOLDER)?.strip_prefix('/')?.rsplit_once('.')?;
    (ending.eq_ignore_ascii_case("md") && !stem.contains('/') && !stem.eq_ignore_ascii_case("readme")).then_some(stem)
}

/// A loop that names no repository works on the one that holds its file.
fn read_loop_file(bytes: &[u8], name: &str, repo: &str) -> Result<Vec<Declaration>, Vec<Problem>> {
    let mut keys = LoopFile::parse(bytes, name)?.definition.keys().clone();
    if keys["repos"].is_null() {
        keys["repos"] = json!([repo]);
    }
    let text = rondo_core::text::decode(bytes).ok();
    Ok(vec![Declaration { definition: Definition::from_json(keys)?, text, section: None, annotations: Map::new() }])
}
