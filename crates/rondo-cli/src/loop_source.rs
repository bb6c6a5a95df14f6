//! Reads a loop file from disk, and reports everything that is wrong with it.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rondo_core::{
    definition::{LARGEST_FILE, LoopFile},
    prices::Prices,
    problem::Problem,
};
use rondo_gateway::Upstreams;

use crate::show;

/// Every problem with one file.
#[derive(Debug, thiserror::Error)]
#[error("{} is not valid", path.display())]
pub(crate) struct Invalid {
    pub(crate) path: PathBuf,
    pub(crate) problems: Vec<Problem>,
}

impl Invalid {
    pub(crate) fn unless_empty(path: &Path, problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self { path: path.to_owned(), problems }) }
    }
}

/// Reads the file, and checks its dollar limits against the prices.
pub(crate) fn load(path: &Path, prices: &Prices, upstreams: &Upstreams) -> Result<LoopFile> {
    let file = read(path)?;
    Invalid::unless_empty(path, file.locate(upstreams.unenforceable(prices, &file.definition)))?;
    Ok(file)
}

pub(crate) fn read(path: &Path) -> Result<LoopFile> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    if is_json(path) {
        return Err(Problem::new(
            format!("{} is not a loop file", path.display()),
            "`rondo import` makes loop files of it, and `rondo sync` serves a tessl.json",
        )
        .into());
    }
    Ok(LoopFile::parse(&bytes(path)?, &stem).map_err(|problems| Invalid { path: path.to_owned(), problems })?)
}

pub(crate) fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
}

/// Writes a file that must not exist yet, and the folder that holds it.
pub(crate) fn write_new(path: &Path, text: &str) -> Result<()> {
    check_free(path)?;
    let write = || {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| File::create_new(path)?.write_all(text.as_bytes()))
    };
    write().with_context(|| format!("cannot write {}", show::quoted(path)))
}

pub(crate) fn check_free(path: &Path) -> Result<(), Problem> {
    let taken = |_| {
        Err(Problem::new(format!("{} already exists", show::quoted(path)), "edit it, or move it away and try again"))
    };
    path.symlink_metadata().map_or(Ok(()), taken)
}

pub(crate) fn bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // One byte more than the limit shows that it was passed, without reading a huge file.
    File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)).map_err(|error| {
        Problem::new(
            format!("cannot read {}: {error}", path.display()),
            "give a loop file's path; `rondo init` writes one",
        )
    })?;
    Ok(bytes)
}
