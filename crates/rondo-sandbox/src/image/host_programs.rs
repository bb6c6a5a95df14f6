//! Brings Rondo, bash and git from the host into an image, with the loader and the libraries that they need.
//!
//! An image's C library may be older than the host's, or be another one, as Alpine's is.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::paths::resolve_within;
use crate::{
    process,
    spec::{Entry, Mount, PROGRAM},
};

const FOLDER: &str = "/rondo/host";
/// The folder with scripts that start the host's programs. It comes last on `PATH`, so an image's own programs win.
pub(crate) const STAND_INS: &str = "/etc/rondo/stand-ins";
const C_LIBRARY: &str = "libc.so.6";
/// The parts of glibc, which the built-in agents and the packages of conda-forge expect to find.
const GLIBC: [&str; 7] =
    [C_LIBRARY, "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libresolv.so.2"];

/// The sandbox's locale, without which PostgreSQL and Redis do not start. Older glibc uses the second name.
const LOCALE: [&str; 2] = ["/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8"];

pub(crate) struct HostPrograms {
    /// The path at which programs for glibc expect their loader.
    loader: PathBuf,
    /// The path on the host of each program and library, by its name.
    files: BTreeMap<String, PathBuf>,
}

/// Gives the words that start one of the host's programs inside an image.
fn command_line(name: &str) -> [String; 5] {
    let loader = format!("{FOLDER}/loader");
    [loader, "--inhibit-cache".into(), "--library-path".into(), FOLDER.into(), format!("{FOLDER}/{name}")]
}

/// Gives the path and the text of each script in [`STAND_INS`].
pub(crate) fn wrappers() -> [(&'static str, String); 3] {
    ["/etc/rondo/stand-ins/rondo", "/etc/rondo/stand-ins/bash", "/etc/rondo/stand-ins/git"].map(|path| {
        let name = path.rsplit('/').next().unwrap_or_default();
        (path, format!("#!/bin/sh\nexec {} \"$@\"\n", command_line(name).join(" ")))
    })
}

impl HostPrograms {
    pub(crate) async fn discover(rondo: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        let mut loader = None;
        let others = [("bash", which::which("bash")?), ("git", which::which("git")?)];
        for program in others.iter().map(|(_, path)| path.as_path()).chain([rondo]) {
            // With this variable, the loader lists a program's libraries instead of starting it.
            let mut trace = process::command(program);
            for line in process::output(trace.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1")).await?.lines() {
                match line.split_whitespace().collect::<Vec<_>>()[..] {
                    [path, ..] if path.starts_with('/') => loader = Some(PathBuf::from(path)),
                    [name, "=>", path, ..] => drop(files.insert(name.to_owned(), PathBuf::from(path))),
                    _ => {}
                }
            }
        }
        let needs_glibc = "an image can only be used on a host that has glibc";
        let c_library = files.get(C_LIBRARY).context(needs_glibc)?.clone();
        let glibc =
            GLIBC.map(|name| (name, c_library.with_file_name(name))).into_iter().filter(|(_, path)| path.exists());
        files.extend(glibc.chain(others).map(|(name, path)| (name.to_owned(), path)));
        Ok(Self { loader: loader.context(needs_glibc)?, files })
    }

    /// Gives the words that start Rondo with no help from the image.
    pub(crate) fn rondo() -> [String; 5] {
        command_line("rondo")
    }

    pub(crate) fn entries(&self, rondo: &Path, image: &Path) -> Vec<Entry> {
        let inside = |name: &str| Path::new(FOLDER).join(name);
        let files = self.files.iter().map(|(name, path)| (name.as_str(), path.as_path()));
        let mount =
            |(name, path): (&str, &Path)| Mount { source: path.to_owned(), target: inside(name), writable: false };
        let mut entries: Vec<Entry> =
            files.chain([("rondo", rondo), ("loader", &self.loader)]).map(mount).map(Entry::Mount).collect();
        entries.push(Entry::Symlink { target: Path::new(STAND_INS).join("rondo"), path: PROGRAM.into() });
        let is_in_image = |path: &Path| resolve_within(image, path).is_ok_and(|path| path.exists());
        let locales = LOCALE.map(Path::new);
        if let Some(locale) =
            locales.iter().find(|path| path.exists()).filter(|_| !locales.into_iter().any(is_in_image))
        {
            entries.push(Entry::Mount(Mount { source: locale.into(), target: locale.into(), writable: false }));
        }
        if !is_in_image(&self.loader) {
            // musl looks for none of these names, so the image's own programs are not affected.
            let libraries = GLIBC.into_iter().filter_map(|name| Some((name, self.files.get(name)?)));
            let links = libraries.chain([("loader", &self.loader)]);
            entries.extend(links.map(|(name, path)| Entry::Symlink { target: inside(name), path: path.clone() }));
        }
        entries
    }
}
