//! Works out the mounts and links through which a sandbox sees the host.

use std::{
    ffi::OsString,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{RegistrySettings, env::Env, etc, toolchains::Toolchains};
use crate::{Mount, Spec};

const SYSTEM: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];

pub struct Host {
    pub registries: RegistrySettings,
    /// The variables by which the host's tools find their toolchains and certificates, on the host as in a sandbox.
    pub env: Vec<(String, String)>,
    pub(crate) path: Vec<String>,
    /// The symbolic links to make in a sandbox's root.
    pub(crate) links: Vec<Symlink>,
    mounts: Vec<Mount>,
    /// The number of mounts, from the first on, that are enough for a shell and git.
    basic_mounts: usize,
    data: PathBuf,
    /// A folder that holds only an empty file. It is mounted over the folders that must be hidden.
    mask_folder: PathBuf,
}

pub(crate) struct Symlink {
    pub(crate) target: PathBuf,
    /// The path of the link itself.
    pub(crate) path: PathBuf,
}

impl Host {
    pub(crate) fn discover(data: &Path, (uid, gid): (u32, u32)) -> Result<Self> {
        let as_text = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
        let env: Env = std::env::vars_os().filter_map(as_text).collect();
        let toolchains = Toolchains::discover(&env, data);
        let registries = RegistrySettings::discover(&env, &toolchains.prefixes());

        let named = etc::host_paths().chain(registries.files_named.clone()).filter(|path| File::open(path).is_ok());
        let (in_etc, elsewhere): (Vec<PathBuf>, Vec<PathBuf>) = named.partition(|path| path.starts_with("/etc"));
        let written = [&registries.files()[..], &etc::identity(uid, gid)].concat();
        let generated =
            etc::generate(&data.join("sandbox"), &written, &in_etc).context("cannot write the sandbox's /etc")?;

        let env = [toolchains.env, registries.env()].concat();
        let mut host = Self {
            registries,
            env,
            path: toolchains.path,
            links: Vec::new(),
            mounts: Vec::new(),
            basic_mounts: 0,
            data: data.to_owned(),
            mask_folder: generated.join(etc::MASK_FOLDER),
        };
        for folder in SYSTEM.map(PathBuf::from) {
            match folder.read_link() {
                Ok(target) => host.links.push(Symlink { target, path: folder }),
                Err(_) => host.share(folder),
            }
        }
        host.mount(generated.join("etc"), "/etc".into());
        let is_in_system = |program| {
            let found = which::which(program).ok().and_then(|path| path.canonicalize().ok());
            found.is_some_and(|path| SYSTEM.iter().any(|folder| path.starts_with(folder)))
        };
        let basic_mounts = ["bash", "git"].into_iter().all(is_in_system).then_some(host.mounts.len());

        host.links.push(Symlink { target: "etc/cargo".into(), path: "/.cargo".into() });
        in_etc.into_iter().filter(|path| path.is_dir()).for_each(|path| host.mount(path.clone(), path));
        toolchains.shared.into_iter().chain(elsewhere).for_each(|path| host.share(path));
        toolchains.credentials.into_iter().for_each(|file| host.mount(generated.join(etc::EMPTY_FILE), file));
        host.basic_mounts = basic_mounts.unwrap_or(host.mounts.len());
        Ok(host)
    }

    /// Gives the host's mounts for one sandbox, with Rondo's data and the spec's hidden folders masked.
    pub(crate) fn mounts(&self, spec: &Spec) -> Vec<Mount> {
        let mounted = if spec.needs_toolchains { &self.mounts } else { &self.mounts[..self.basic_mounts] };
        let is_inside = |folder: &&PathBuf| {
            mounted.iter().any(|mount| folder.starts_with(&mount.target) && **folder != mount.target)
        };
        let mut exposed: Vec<&PathBuf> = spec.hidden.iter().chain([&self.data]).filter(is_inside).collect();
        exposed.sort();
        exposed.dedup_by(|inner, outer| inner.starts_with(outer));
        let is_masked = |mount: &&Mount| exposed.iter().any(|folder| mount.target.starts_with(folder));
        let masks = exposed.iter().map(|folder| Mount {
            source: self.mask_folder.clone(),
            target: (*folder).clone(),
            writable: false,
        });
        mounted.iter().filter(|mount| !is_masked(mount)).cloned().chain(masks).collect()
    }

    fn mount(&mut self, source: PathBuf, target: PathBuf) {
        if !self.mounts.iter().any(|mount| mount.target == target) {
            self.mounts.push(Mount { source, target, writable: false });
        }
    }

    /// Mounts a path under its own name, unless it is missing or inside what is mounted already.
    fn share(&mut self, path: PathBuf) {
        let mut mounted = self.mounts.iter().map(|mount| &mount.target).chain(self.links.iter().map(|link| &link.path));
        if !mounted.any(|mounted| path.starts_with(mounted)) && path.exists() {
            self.mount(path.clone(), path);
        }
    }
}
