//! Reads the host's variables, and the files of settings that they lead to.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use rondo_core::text;

/// The variables of a process, by name.
pub(super) type Env = BTreeMap<String, String>;

/// Gives the variables that start with `prefix` in either letter case, by the rest of their name.
pub(super) fn with_prefix(env: &Env, prefix: &str) -> BTreeMap<String, String> {
    env.iter()
        .filter_map(|(name, value)| Some((name.to_lowercase().strip_prefix(prefix)?.to_owned(), value.clone())))
        .collect()
}

/// Gives a path within the folder that a variable names.
pub(super) fn path_in(env: &Env, variable: &str, path: &str) -> Option<PathBuf> {
    env.get(variable).map(|folder| Path::new(folder).join(path))
}

/// Fills in the variables that a setting refers to. A reference is `opening`, the variable's name and a closing brace.
pub(super) fn expand(env: &Env, setting: &str, opening: &str) -> String {
    let mut parts = setting.split(opening);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| match part.split_once('}').and_then(|(name, rest)| Some((env.get(name)?, rest))) {
        Some((value, rest)) => done + value + rest,
        None => done + opening + part,
    })
}

/// Gives a file's text, which is empty if the file cannot be read.
pub(super) fn read_text(file: &Path) -> String {
    fs::read(file).ok().and_then(|bytes| text::decode(&bytes).ok()).unwrap_or_default()
}
