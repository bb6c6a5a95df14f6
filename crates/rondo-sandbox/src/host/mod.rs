//! What every sandbox gets from the host, all of it read-only: the system, the toolchains and the registry settings.

mod registries;
mod toolchains;

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

pub use self::registries::RegistrySettings;
use self::toolchains::Toolchains;
use crate::{Mount, spec::HOME};

/// The variables of a process, by name.
type Env = BTreeMap<String, String>;

const SYSTEM: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];

/// The parts of `/etc` that programs need. The rest stays hidden, because readable files there can hold credentials.
#[rustfmt::skip]
const ETC: [&str; 14] = [
    "alternatives", "ld.so.cache", "os-release", "protocols", "services", "mime.types", "fonts",
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "ca-certificates", "crypto-policies",
];

pub struct Host {
    pub registries: RegistrySettings,
    /// Where the host's tools find their toolchains and certificates, on the host as in a sandbox.
    pub env: Vec<(String, String)>,
    pub(crate) path: Vec<String>,
    pub(crate) mounts: Vec<Mount>,
    /// Each link's target, then the link.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
}

impl Host {
    pub(crate) fn discover(data: &Path, (uid, gid): (u32, u32)) -> Result<Self> {
        let is_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let env: Env = std::env::vars_os().filter_map(is_text).collect();
        let toolchains = Toolchains::discover(&env, data);
        let registries = RegistrySettings::discover(&env, &toolchains.prefixes());

        let mut files = registries.files();
        files.extend([
            ("etc/passwd", format!("root:x:0:0::/:/bin/false\nrondo:x:{uid}:{gid}::{HOME}:/bin/bash\n")),
            ("etc/group", format!("root:x:0:\nrondo:x:{gid}:\n")),
            ("etc/hosts", "127.0.0.1 localhost rondo\n::1 localhost\n".into()),
            ("etc/gitconfig", "[user]\nname = Rondo\nemail = rondo@localhost\n[gc]\nauto = 0\n".into()),
            ("empty", String::new()),
        ]);
        let generated = generate(&data.join("sandbox"), &files).context("cannot write the sandbox's settings")?;

        let mut host = Self {
            env: [toolchains.env, registries.env()].concat(),
            path: toolchains.path,
            mounts: Vec::new(),
            links: Vec::new(),
            registries,
        };
        for folder in SYSTEM.map(PathBuf::from) {
            match folder.read_link() {
                Ok(target) => host.links.push((target, folder)),
                Err(_) => host.share(folder),
            }
        }
        let etc = ETC.iter().map(|name| Path::new("/etc").join(name)).chain(java_settings());
        etc.chain(toolchains.shared).chain(host.registries.files_named.clone()).for_each(|path| host.share(path));

        let mut show = |source: &str, target: PathBuf| {
            host.mounts.push(Mount { source: generated.join(source), target, writable: false });
        };
        files.iter().filter(|(name, _)| *name != "empty").for_each(|(name, _)| show(name, Path::new("/").join(name)));
        toolchains.credentials.into_iter().for_each(|file| show("empty", file));
        Ok(host)
    }

    /// Shows a path under its own name, unless it is missing or shown already.
    fn share(&mut self, path: PathBuf) {
        let mut shown = self.mounts.iter().map(|mount| &mount.target).chain(self.links.iter().map(|(_, link)| link));
        if !shown.any(|shown| path.starts_with(shown)) && path.exists() {
            self.mounts.push(Mount { source: path.clone(), target: path, writable: false });
        }
    }
}

/// Distributions keep part of a JDK in `/etc`.
fn java_settings() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"java")).map(|entry| entry.path())
}

/// A folder that holds the files. It is named by their content, so that running sandboxes never see one change.
fn generate(parent: &Path, files: &[(&str, String)]) -> io::Result<PathBuf> {
    let folder = parent.join(hex::encode(&Sha256::digest(format!("{files:?}"))[..8]));
    if folder.exists() {
        return Ok(folder);
    }
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    for (name, contents) in files {
        let path = draft.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(parent))?;
        fs::write(&path, contents)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644))?;
    }
    match fs::rename(draft.path(), &folder) {
        Err(error) if !folder.exists() => Err(error),
        _ => Ok(folder),
    }
}
