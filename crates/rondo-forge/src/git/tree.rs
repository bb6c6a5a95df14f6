//! This module lists what a commit in a mirror holds, and reads many of its small files at once.

use std::{
    collections::{BTreeMap, HashSet},
    io::{Seek, Write},
    path::Path,
};

use anyhow::{Context, Result};
use rondo_core::{repository::Pointer, run::Base, units::MIB};
use rondo_sandbox::process;

use super::{
    command::{command, git},
    mirror::Mirrors,
};

const SUBMODULE: &str = "160000";
const SYMLINK: &str = "120000";
/// The size limit of a file of settings that is read.
const LARGEST_SETTINGS: usize = 2 * MIB as usize;

/// A file, a link or a submodule of a commit.
#[derive(Clone, Debug)]
pub struct TreeEntry {
    pub mode: String,
    /// The id of the blob, or of a submodule's commit.
    pub object: String,
    pub path: String,
}

impl TreeEntry {
    pub fn submodule(path: &str, commit: &str) -> Self {
        Self { mode: SUBMODULE.to_owned(), object: commit.to_owned(), path: path.to_owned() }
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE
    }
}

impl Mirrors {
    pub async fn tree(&self, base: &Base) -> Result<Vec<TreeEntry>> {
        let listed = git(&self.path(base), &["--git-dir=.", "ls-tree", "-r", "-z", &base.commit]).await?;
        let entry = |line: &str| {
            let (about, path) = line.split_once('\t')?;
            let [mode, _, object] = about.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some(TreeEntry { mode: mode.to_owned(), object: object.to_owned(), path: path.to_owned() })
        };
        Ok(listed.split('\0').filter_map(entry).collect())
    }

    /// Reads those of the files that the tree has and that are not too large, by their paths. A link to a file beside
    /// it or below it is followed.
    pub async fn read_settings(
        &self,
        base: &Base,
        tree: &[TreeEntry],
        paths: &[String],
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let paths: HashSet<&str> = paths.iter().map(String::as_str).collect();
        let found: Vec<&TreeEntry> = tree.iter().filter(|entry| paths.contains(entry.path.as_str())).collect();
        let mut blobs =
            self.small_blobs(base, found.iter().map(|entry| entry.object.as_str()).collect(), LARGEST_SETTINGS).await?;
        let mut files = BTreeMap::new();
        for entry in found {
            let mut object = Some(&entry.object);
            if entry.mode == SYMLINK {
                let target = String::from_utf8_lossy(blobs.get(&entry.object).map_or(&[], Vec::as_slice));
                let target = Path::new(&entry.path).with_file_name(target.trim_start_matches("./"));
                object = tree.iter().find(|other| Path::new(&other.path) == target).map(|other| &other.object);
                blobs.extend(
                    self.small_blobs(base, Vec::from_iter(object.map(String::as_str)), LARGEST_SETTINGS).await?,
                );
            }
            files.extend(object.and_then(|object| blobs.get(object)).map(|bytes| (entry.path.clone(), bytes.clone())));
        }
        Ok(files)
    }

    /// Gives each submodule's address as the `.gitmodules` in `folder` has it, by the submodule's path in the commit.
    pub async fn submodule_addresses(&self, base: &Base, folder: &str) -> BTreeMap<String, String> {
        let blob = format!("{}:{}", base.commit, Path::new(folder).join(".gitmodules").display());
        let arguments = ["--git-dir=.", "config", "--no-includes", "--blob", &blob, "-z", "--list"];
        let listed = git(&self.path(base), &arguments).await.unwrap_or_default();
        let settings: BTreeMap<&str, &str> = listed.split('\0').filter_map(|line| line.split_once('\n')).collect();
        let address = |(key, path): (&&str, &&str)| {
            let url = settings.get(&*format!("{}.url", key.strip_suffix(".path")?))?;
            Some((Path::new(folder).join(path.trim_end_matches('/')).display().to_string(), url.to_string()))
        };
        settings.iter().filter_map(address).collect()
    }

    /// Lists the files that the commit's attributes give to Git LFS, each with its pointer.
    pub async fn lfs_files(&self, base: &Base, tree: &[TreeEntry]) -> Result<Vec<(String, Pointer)>> {
        let attributes = tree.iter().filter(|entry| Path::new(&entry.path).ends_with(".gitattributes"));
        let attributes =
            self.small_blobs(base, attributes.map(|entry| entry.object.as_str()).collect(), LARGEST_SETTINGS).await?;
        if !attributes.values().any(|text| String::from_utf8_lossy(text).contains("filter=lfs")) {
            return Ok(Vec::new());
        }
        let scratch = tempfile::tempdir_in(self.path(base))?;
        let index = scratch.path().join("index");
        self.git_with_index(base, &index, &["read-tree", &base.commit]).await?;
        let paths: String = tree.iter().map(|entry| format!("{}\0", entry.path)).collect();
        let env = [("GIT_INDEX_FILE", &*index.to_string_lossy())];
        let filters =
            self.with_input(base, &env, &["check-attr", "--cached", "--stdin", "-z", "filter"], &paths).await?;
        let filters = filters.split(|byte| *byte == 0).skip(2).step_by(3);
        let in_lfs: Vec<&TreeEntry> =
            tree.iter().zip(filters).filter(|(_, filter)| *filter == b"lfs").map(|(entry, _)| entry).collect();
        let blobs = self
            .small_blobs(base, in_lfs.iter().map(|entry| entry.object.as_str()).collect(), Pointer::SIZE_LIMIT)
            .await?;
        let with_pointer = |entry: &&TreeEntry| Some((entry.path.clone(), Pointer::parse(blobs.get(&entry.object)?)?));
        Ok(in_lfs.iter().filter_map(with_pointer).collect())
    }

    /// Lists the pointers that `commit` and its history add to that of `known`.
    pub async fn new_lfs_pointers(&self, base: &Base, commit: &str, known: &str) -> Result<Vec<Pointer>> {
        let arguments = ["--git-dir=.", "rev-list", "--objects", "--no-object-names", commit, "--not", known];
        let objects = git(&self.path(base), &arguments).await?;
        let blobs = self.small_blobs(base, objects.lines().collect(), Pointer::SIZE_LIMIT).await?;
        Ok(blobs.values().filter_map(|blob| Pointer::parse(blob)).collect())
    }

    /// Reads those of the objects that are blobs of up to `largest` bytes, by their ids.
    async fn small_blobs(&self, base: &Base, objects: Vec<&str>, largest: usize) -> Result<BTreeMap<String, Vec<u8>>> {
        let ids: String = objects.iter().map(|object| format!("{object}\n")).collect();
        let described = String::from_utf8(self.with_input(base, &[], &["cat-file", "--batch-check"], &ids).await?)?;
        let small = described.lines().filter_map(|line| {
            let (id, size) = line.split_once(" blob ")?;
            Some((id, size.parse().ok().filter(|size| *size <= largest)?))
        });
        let small: Vec<(&str, usize)> = small.collect();
        let ids: String = small.iter().map(|(id, _)| format!("{id}\n")).collect();
        let contents = self.with_input(base, &[], &["cat-file", "--batch="], &ids).await?;
        // With an empty format, git writes only a line end before and after each blob.
        let mut rest = &contents[..];
        let mut take = |(id, size): (&str, usize)| {
            let framed = rest.split_off(..size + 2).context("git's output is cut short")?;
            Ok((id.to_owned(), framed[1..size + 1].to_vec()))
        };
        small.into_iter().map(&mut take).collect()
    }

    /// Runs git with `input` as its stdin. With no input, it is not even started.
    async fn with_input(&self, base: &Base, env: &[(&str, &str)], arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        if input.is_empty() {
            return Ok(Vec::new());
        }
        let mirror = self.path(base);
        let mut file = tempfile::tempfile_in(&mirror)?;
        file.write_all(input.as_bytes())?;
        file.rewind()?;
        process::exact_output(command(&mirror, env, &[&["--git-dir=."], arguments].concat()).stdin(file)).await
    }
}
