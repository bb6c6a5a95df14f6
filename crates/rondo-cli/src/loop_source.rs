//! Reads and writes loop files on disk, and reports everything that is wrong with one.

use std::{
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use rondo_core::{
    definition::file_with_keys,
    definition::{Definition, LARGEST_FILE, LoopFile},
    prices::Prices,
    problem::Problem,
    text,
};
use rondo_gateway::Upstreams;

use crate::{invalid_file::InvalidFile, show};

/// A loop file that has been parsed. Its text is kept, so that a problem that is found later can be shown in its line.
pub(crate) struct LoopSource {
    path: PathBuf,
    bytes: Vec<u8>,
    parsed: LoopFile,
}

impl LoopSource {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        if is_json(path) {
            bail!(Problem::new(
                format!("{} is not a loop file", path.display()),
                "`rondo import` makes loop files of it, and `rondo sync` serves a tessl.json",
            ));
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let bytes = read_bytes(path)?;
        let parsed = LoopFile::parse(&bytes, &stem).map_err(|problems| InvalidFile::new(path, &bytes, problems))?;
        Ok(Self { path: path.to_owned(), bytes, parsed })
    }

    /// Reads the file, and checks that its dollar limits can be enforced at these prices.
    pub(crate) fn read_priced(path: &Path, prices: &Prices, upstreams: &Upstreams) -> Result<Self> {
        let source = Self::read(path)?;
        source.fail_on(upstreams.unenforceable(prices, source.definition()))?;
        Ok(source)
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.parsed.definition
    }

    /// Gives the text as it was written. Very long instructions are left out, since the keys have them, and a request has
    /// no room for them twice.
    pub(crate) fn text_for_server(&self) -> Result<String, Problem> {
        let text = text::decode(&self.bytes)?;
        if text.len() as u64 <= LARGEST_FILE / 4 {
            return Ok(text);
        }
        let mut keys = self.definition().keys().clone();
        keys["instructions"].take();
        file_with_keys(Some(&text), &keys)
    }

    /// Makes an error that shows each problem at the place of the key that it names.
    pub(crate) fn invalid(&self, problems: Vec<Problem>) -> InvalidFile {
        InvalidFile::new(&self.path, &self.bytes, self.parsed.locate(problems))
    }

    /// Fails with [`Self::invalid`] if there is any problem.
    pub(crate) fn fail_on(&self, problems: Vec<Problem>) -> Result<(), InvalidFile> {
        if problems.is_empty() { Ok(()) } else { Err(self.invalid(problems)) }
    }
}

pub(crate) fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
}

/// Writes a file that must not exist yet, and creates the folder that holds it.
pub(crate) fn write_new(path: &Path, text: &str) -> Result<()> {
    ensure_absent(path)?;
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", show::quoted(path)))
}

pub(crate) fn ensure_absent(path: &Path) -> Result<(), Problem> {
    if path.symlink_metadata().is_ok() {
        let message = format!("{} already exists", show::quoted(path));
        return Err(Problem::new(message, "edit it, or move it away and try again"));
    }
    Ok(())
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // One byte more than the limit shows that it was passed, without reading a huge file.
    File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)).map_err(|error| {
        // Most commands take a loop's name, so it is often given to those that take its file.
        let by_name = Path::new(".rondo").join(path).with_extension("md");
        let remedy = match error.kind() {
            ErrorKind::PermissionDenied => "check the permissions of the file and of its folder".to_owned(),
            _ if by_name.is_file() => format!("give the path of the loop's file, {}", show::quoted(&by_name)),
            _ if is_json(path) => "check the path".to_owned(),
            _ => "give a loop file's path, such as .rondo/task.md; `rondo init` writes one".to_owned(),
        };
        Problem::new(format!("cannot read {}: {error}", path.display()), remedy)
    })?;
    Ok(bytes)
}
