//! The `repos` key: the repositories that a run works on, and where in them it starts.

use crate::{
    definition::{
        names::{branch_name, inner_folder, repo_key},
        reader::{Field, Table},
        written::RepoKeys,
    },
    paths::file_name,
};

const MOST_REPOS: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct RepoRef {
    /// A web address, or a folder of the host.
    pub repo: String,
    pub base: Option<String>,
    workdir: Option<String>,
    /// The repository's folder in the workspace. It is empty for a lone repository, which is the workspace itself.
    pub folder: String,
}

pub(crate) fn read_repos(root: &Table<'_>) -> Vec<RepoRef> {
    let mut repos = root.list("repos", read_repo);
    if repos.len() > MOST_REPOS {
        let message = format!("it names {} repositories", repos.len());
        root.reject_input("repos", message, format!("give at most {MOST_REPOS}"));
    }
    if repos.iter().filter(|repo| repo.workdir.is_some()).count() > 1 {
        root.reject_input("repos", "a run starts in one folder", "give `workdir` for only one repository");
    }
    if repos.len() < 2 {
        return repos;
    }
    for index in 0..repos.len() {
        let earlier = &repos[..index];
        let key = repo_key(&repos[index].repo);
        if earlier.iter().any(|other| repo_key(&other.repo) == key) {
            root.reject_input("repos", format!("it names {key} twice"), "remove one");
        }
        let name = file_name(repos[index].repo.trim_end_matches('/').trim_end_matches(".git"));
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let is_free = |folder: &String| earlier.iter().all(|other| other.folder != *folder);
        repos[index].folder = [name.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
    }
    repos
}

fn read_repo(field: &Field<'_>) -> Option<RepoRef> {
    if !field.value.is_object() {
        return Some(RepoRef { repo: field.text()?, ..RepoRef::default() });
    }
    let table = field.table(RepoKeys::NAMES);
    let base = table.checked_text("base", branch_name);
    let workdir = table.parse("workdir", inner_folder);
    Some(RepoRef { repo: table.require("repo")?.text()?, base, workdir, folder: String::new() })
}

/// Gives the folder in which a run starts, from the top of its workspace: a repository's own `workdir`, or else the
/// loop's within the first repository.
pub(crate) fn read_workdir(root: &Table<'_>, repos: &[RepoRef]) -> String {
    let of_loop = root.parse("workdir", inner_folder);
    let repo = repos.iter().find(|repo| repo.workdir.is_some()).or(repos.first());
    let within = repo.and_then(|repo| repo.workdir.clone()).or(of_loop).unwrap_or_default();
    format!("{}/{within}", repo.map_or("", |repo| &repo.folder)).trim_matches('/').to_owned()
}
