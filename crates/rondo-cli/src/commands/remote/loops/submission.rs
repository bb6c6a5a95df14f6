//! Readies a loop file for the server: gives it its repository, and finds the served loop that it stands for.

use std::path::{self, Path};

use anyhow::{Result, bail};
use rondo_api::{CatalogEntry, LoopView};
use rondo_core::{definition::repo_key, ids::LoopId, problem::Problem, repository::Origin};
use rondo_forge::Checkout;
use serde_json::{Map, Value, json};
use url::Url;

use crate::{
    commands::remote::client::{Answer, Client},
    loop_source::LoopSource,
    show,
};

/// The values of a connection's `type` that stand for a forge.
const FORGES: [&str; 4] = ["github", "gitea", "forgejo", "gitlab"];

/// A loop file that is ready to be sent to the server.
pub(super) struct Submission {
    pub(super) source: LoopSource,
    /// The served loop that the file stands for.
    pub(super) existing: Option<LoopId>,
    /// The repository that the served loop is on, if the file takes it to another.
    pub(super) moved_from: Option<String>,
    /// The keys of the repositories of all served loops that have the file's name.
    pub(super) taken_in: Vec<String>,
    /// The file's keys. If it names no `repos`, they have the repository that holds it.
    pub(super) keys: Map<String, Value>,
    /// What Rondo has guessed about the repository's address, if the keys have that address.
    guess: Option<String>,
}

impl Submission {
    pub(super) async fn prepare(client: &Client, file: &Path) -> Result<Self> {
        let source = LoopSource::read(file)?;
        let definition = source.definition();
        let mut keys = definition.keys().as_object().cloned().unwrap_or_default();
        let has_repos = keys.get("repos").is_some_and(|repos| !repos.is_null());
        let path = path::absolute(file)?;
        let checkout = match Checkout::containing(path.parent().unwrap_or(&path)).await {
            Ok(checkout) => Some(checkout),
            Err(_) if has_repos => None,
            Err(problem) => bail!(problem),
        };

        // These are the repositories on which the file's loop may be, with the likeliest first.
        let mut places: Vec<String> = definition.repos.iter().map(|it| it.repo.clone()).collect();
        let mut guess = None;
        if let Some(checkout) = &checkout {
            let folder = checkout.root.display().to_string();
            let origin = origin_of(client, checkout).await?;
            if !has_repos {
                let used = origin.as_ref().filter(|_| !client.is_on_this_machine || definition.needs_a_forge());
                let repo = used.map_or_else(|| folder.clone(), |origin| origin.address.clone());
                guess = used.and_then(Origin::guess);
                keys.insert("repos".into(), json!([repo]));
                places.push(repo);
            }
            // An edit of `deliver` or `triggers` takes a loop from the folder to its origin, or back. A new connection
            // may also have corrected the origin's address since the last time.
            places.extend(origin.map(|origin| origin.address));
            places.extend(checkout.origin().await);
            places.push(folder);
        }

        let answers = client.loops_named(&definition.name).await?;
        let namesakes = answers.iter().map(Answer::read).collect::<Result<Vec<LoopView>>>()?;
        let taken_in: Vec<String> = namesakes.iter().filter_map(|loop_| loop_.repository.clone()).collect();
        if let Some(checkout) = checkout.filter(|_| client.is_on_this_machine) {
            for folder in namesakes.iter().filter(|it| it.declared.is_none()).filter_map(|it| it.repository.as_ref()) {
                places.extend(is_same_repository(&checkout, Path::new(folder)).await.then(|| folder.clone()));
            }
        }
        let mut moved_from = None;
        let on = |place: &String| namesakes.iter().find(|loop_| loop_.repository == Some(repo_key(place)));
        let existing = match (places.iter().find_map(on), &namesakes[..]) {
            (Some(found), _) => Some(found.id),
            // A file that has `repos` moves the loop of its name there.
            (None, [only]) if has_repos && only.declared.is_none() => {
                moved_from.clone_from(&only.repository);
                Some(only.id)
            }
            (None, [_, _, ..]) if has_repos => {
                let message = format!(
                    "the loop `{}` exists on each of {}, and the file names none of those",
                    definition.name,
                    taken_in.join(", ")
                );
                bail!(Problem::new(
                    message,
                    "give this one another `name`, or first change the `repos` of the loop that it is meant to update"
                ))
            }
            (None, [only]) if only.repository.is_none() => {
                let message = format!("the loop `{}` exists, with no repository", definition.name);
                bail!(Problem::new(
                    message,
                    "give this one another `name`, or write `repos` in the file to move that one"
                ))
            }
            (None, _) => None,
        };
        Ok(Self { source, existing, moved_from, taken_in, keys, guess })
    }

    /// Shows what the server has found wrong at its line in the file. A wrong guess may be the cause.
    pub(super) fn fail_on(&self, problems: Vec<Problem>) -> Result<()> {
        let is_about_the_repository =
            |problem: &Problem| problem.message.contains("connection") || problem.key.as_deref() == Some("repos");
        if let Some(guess) = self.guess.as_ref().filter(|_| problems.iter().any(is_about_the_repository)) {
            show::note(guess);
        }
        let is_not_allowed =
            |problem: &Problem| problem.key.as_deref() == Some("repos") && problem.remedy.contains("--allow-repo");
        if let Some([Value::String(folder)]) = self.keys.get("repos").and_then(Value::as_array).map(Vec::as_slice)
            && folder.starts_with('/')
            && problems.iter().any(is_not_allowed)
        {
            let folder = show::quoted(Path::new(folder));
            show::note(&format!(
                "the loop's repository is a folder, so a server on this machine needs `--allow-repo {folder}`"
            ));
        }
        Ok(self.source.fail_on(problems)?)
    }
}

/// Tells whether a loop's folder is another working tree or clone of the checkout's repository. One that is gone is taken
/// for the checkout's earlier place.
async fn is_same_repository(checkout: &Checkout, folder: &Path) -> bool {
    if !folder.is_absolute() {
        return false;
    }
    let Ok(other) = Checkout::containing(folder).await else { return folder.try_exists().is_ok_and(|exists| !exists) };
    let store_of = async |checkout: &Checkout| checkout.git_folder().await.ok()?.canonicalize().ok();
    let origins = checkout.origin().await.zip(other.origin().await);
    origins.is_some_and(|(own, other)| repo_key(&own) == repo_key(&other))
        || store_of(checkout).await.zip(store_of(&other).await).is_some_and(|(own, other)| own == other)
}

/// Gives a checkout's origin. The project's connections tell where an SSH origin has its web pages.
async fn origin_of(client: &Client, checkout: &Checkout) -> Result<Option<Origin>> {
    let origin = match checkout.origin_remote().await {
        Some(origin) if origin.is_guessed => origin,
        known => return Ok(known),
    };
    let mut forges = Vec::new();
    for connection in client.all::<CatalogEntry>("connections").await? {
        let keys = connection.read()?.keys;
        let text = |key: &str| keys.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
        if FORGES.contains(&text("type").to_lowercase().as_str()) {
            forges.extend(Url::parse(&text("url")).ok());
        }
    }
    Ok(Some(origin.among(&forges)))
}
