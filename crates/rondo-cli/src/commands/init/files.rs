//! The committed files of a repository, as seen from one of its folders. A run sees nothing else.

use std::{fs, path::Path};

use rondo_core::text;
use serde_json::Value;

const LARGEST_READ: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub(super) struct Files<'a> {
    root: &'a Path,
    /// The paths of all committed files from the top, in order.
    paths: &'a [String],
    pub(super) folder: &'a str,
}

impl<'a> Files<'a> {
    pub(super) fn new(root: &'a Path, paths: &'a [String]) -> Self {
        Self { root, paths, folder: "" }
    }

    /// Gives the view from another folder, which is named from the top.
    pub(super) fn at(self, folder: &'a str) -> Self {
        Self { folder, ..self }
    }

    /// Gives the views from this folder and from each one above it.
    pub(super) fn upwards(self) -> impl Iterator<Item = Self> {
        Path::new(self.folder).ancestors().filter_map(Path::to_str).map(move |folder| self.at(folder))
    }

    /// Lists the files at and below the folder, by their paths within it.
    pub(super) fn all(self) -> impl Iterator<Item = &'a str> {
        let start = self.path_of("");
        let first = self.paths.partition_point(|path| *path < start);
        self.paths[first..].iter().map_while(move |path| path.strip_prefix(&start))
    }

    pub(super) fn has(self, name: &str) -> bool {
        self.paths.binary_search(&self.path_of(name)).is_ok()
    }

    pub(super) fn has_folder(self, name: &str) -> bool {
        self.all().any(|path| path.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')))
    }

    /// Gives a file's text, which is empty if there is no such file.
    pub(super) fn read(self, name: &str) -> String {
        let file = self.root.join(self.path_of(name));
        let is_readable =
            self.has(name) && file.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_READ);
        is_readable.then(|| text::decode(&fs::read(file).ok()?).ok()).flatten().unwrap_or_default()
    }

    pub(super) fn json(self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap_or_default()
    }

    pub(super) fn toml(self, name: &str) -> Value {
        toml::from_str(&self.read(name)).unwrap_or_default()
    }

    pub(super) fn yaml(self, name: &str) -> Value {
        // YAML 1.1 would read the key `on` as true.
        serde_saphyr::from_str_with_options(&self.read(name), serde_saphyr::options! { strict_booleans: true })
            .unwrap_or_default()
    }

    fn path_of(self, name: &str) -> String {
        if self.folder.is_empty() { name.to_owned() } else { format!("{}/{name}", self.folder) }
    }
}

/// Gives the items of a list, or a lone value.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        lone => std::slice::from_ref(lone),
    }
}

/// Gives a string, a number or a boolean as text.
pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(super) fn quote(word: &str) -> String {
    shlex::try_quote(word).map(Into::into).unwrap_or_default()
}
