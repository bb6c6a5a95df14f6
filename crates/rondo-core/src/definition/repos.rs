//! `repos`: the repositories that a run works on, and where in them it starts.

use serde_json::Value;
use url::Url;

use super::reader::{Field, Table};
use crate::{kit::file_name, problem::Problem};

const MOST_REPOS: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct RepoRef {
    /// A web address, or a folder of the host.
    pub repo: String,
    pub base: Option<String>,
    workdir: Option<String>,
    /// Its place in the workspace. A repository that is alone is the workspace, and has none.
    pub folder: String,
}

pub(super) fn read(root: &Table<'_>) -> Vec<RepoRef> {
    let mut repos = root.list("repos", read_one);
    if repos.len() > MOST_REPOS {
        root.reject("repos", format!("it names {} repositories", repos.len()), format!("give at most {MOST_REPOS}"));
    }
    if repos.iter().filter(|repo| repo.workdir.is_some()).count() > 1 {
        root.reject("repos", "a run starts in one folder", "give `workdir` for only one repository");
    }
    for index in (0..repos.len()).filter(|_| root.get("repos").is_some_and(|all| all.list().len() > 1)) {
        let earlier = &repos[..index];
        let key = repo_key(&repos[index].repo);
        if earlier.iter().any(|other| repo_key(&other.repo) == key) {
            root.reject("repos", format!("it names {key} twice"), "remove one");
        }
        let name = file_name(repos[index].repo.trim_end_matches('/').trim_end_matches(".git"));
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let free = [name.clone()].into_iter().chain(numbered).find(|name| earlier.iter().all(|it| it.folder != *name));
        repos[index].folder = free.unwrap_or_default();
    }
    repos
}

fn read_one(field: &Field<'_>) -> Option<RepoRef> {
    let Value::Object(_) = field.value else { return Some(RepoRef { repo: field.text()?, ..RepoRef::default() }) };
    let table = field.table(&["repo", "base", "workdir"]);
    let base = table.parse("base", branch_name);
    let workdir = table.parse("workdir", inner_folder);
    Some(RepoRef { repo: table.require("repo")?.text()?, base, workdir, folder: String::new() })
}

/// Where a run starts, from the top of its workspace: the one `workdir`, or else the first repository.
pub fn workdir(repos: &[RepoRef]) -> String {
    let Some(repo) = repos.iter().find(|repo| repo.workdir.is_some()).or(repos.first()) else { return String::new() };
    format!("{}/{}", repo.folder, repo.workdir.as_deref().unwrap_or_default()).trim_matches('/').to_owned()
}

/// The same for every spelling of a repository's web address.
pub fn repo_key(repo: &str) -> String {
    let Ok(url) = Url::parse(repo) else { return repo.to_owned() };
    url.as_str().to_lowercase().trim_end_matches('/').trim_end_matches(".git").to_owned()
}

/// Nothing that git would take for an option, a range or a refspec.
pub fn branch_name(text: &str) -> Result<String, Problem> {
    let is_valid = text.len() <= 250
        && !text.starts_with(['-', '+'])
        && !text.split('/').any(|part| part.is_empty() || part.starts_with('.'))
        && !text.contains("..")
        && !text.contains("@{")
        && !text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c));
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| Problem::new(format!("`{text}` is not a branch"), "name one like main"))
}

pub(super) fn inner_folder(text: &str) -> Result<String, Problem> {
    let parts: Vec<&str> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
    if text.starts_with('/') || parts.contains(&"..") || text.contains(char::is_control) {
        return Err(Problem::new(format!("`{text}` is not inside the repository"), "write it like services/api"));
    }
    Ok(parts.join("/"))
}
