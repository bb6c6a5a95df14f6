//! Works out the mounts and links through which a sandbox sees the host.

use std::{
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    authority::Authority,
    env::Env,
    etc, programs,
    registries::{self, RegistrySettings},
    toolchains::Toolchains,
    trust::{self, Trust},
};
use crate::{Mount, Spec, WORK, disk::time_since_change, image, process::remove_tree, spec::Entry};

/// The folder of the data folder that holds what is generated for sandboxes.
pub(crate) const FOLDER: &str = "sandbox";
const AUTHORITY: &str = "authority.pem";
const SYSTEM: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];
/// What distributions and makers of browsers keep outside `/usr`, and which holds no settings.
#[rustfmt::skip]
const BESIDE_SYSTEM: [&str; 7] = [
    "/var/cache/fontconfig", "/var/lib/gems", "/var/lib/ghostscript", "/var/lib/texmf", "/var/lib/ca-certificates",
    "/opt/google/chrome", "/opt/microsoft/msedge",
];
/// The part of `/sys` that describes the processors. The rest tells of the host's network and devices.
const PROCESSORS: &str = "/sys/devices/system/cpu";
/// The path at which a sandbox with an image sees the generated files.
const GENERATED: &str = "/rondo/generated";

pub struct Host {
    pub registries: RegistrySettings,
    pub authority: Authority,
    /// The certificates that the host's tools are set to trust, as PEM.
    pub certificates: String,
    /// The variables by which the host's tools find their toolchains and certificates on the host.
    pub tool_env: Vec<(String, String)>,
    /// The variables by which they find their toolchains in a sandbox.
    pub(crate) toolchain_env: Vec<(String, String)>,
    /// The variables by which any tool in a sandbox finds its registries and certificates.
    pub(crate) env: Vec<(String, String)>,
    /// The folders on `PATH` that belong to no known toolchain. A sandbox sees only their programs.
    pub program_folders: Vec<PathBuf>,
    /// The host's toolchains that no sandbox sees, because it has its workspace at their path.
    pub left_out: Vec<PathBuf>,
    pub(crate) path: Vec<String>,
    /// The symbolic links to make in a sandbox's root.
    links: Vec<Entry>,
    mounts: Vec<Mount>,
    /// The number of mounts, from the first on, that are enough for a shell and git, if the system has both.
    basic_mounts: Option<usize>,
    data: PathBuf,
    generated: PathBuf,
    /// The generated files that are Rondo's own and no copies of the host's, by their paths in a sandbox.
    own_files: Vec<&'static str>,
    /// The shared lock that keeps other processes from removing the generated files.
    _in_use: File,
}

impl Host {
    pub(crate) fn discover(data: &Path, (uid, gid): (u32, u32)) -> Result<Self> {
        let as_text = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
        let env: Env = std::env::vars_os().filter_map(as_text).collect();
        let toolchains = Toolchains::discover(&env, data, WORK.as_ref());
        let registries = registries::discover(&env, &toolchains.prefixes());
        let trust = Trust::discover(&env, &registries.certificate_files, WORK.as_ref());
        let folder = data.join(FOLDER);
        fs::create_dir_all(&folder)?;
        let authority = Authority::open(&folder.join(AUTHORITY))?;

        let named = etc::host_paths().chain(trust.folder.clone()).filter(|path| File::open(path).is_ok());
        let (in_etc, elsewhere): (Vec<PathBuf>, Vec<PathBuf>) = named.partition(|path| path.starts_with("/etc"));
        let written = [
            &registries.files[..],
            &trust.files(&authority.certificate),
            &etc::system_files(uid, gid),
            &image::wrappers(),
        ]
        .concat();
        let generated = etc::generate(&folder, &written, &in_etc, |place| {
            fs::write(place(trust::JAVA_BUNDLE)?, trust::java_store(&fs::read(place(trust::BUNDLE)?)?))
        });
        let generated = generated.context("cannot write the sandbox's /etc")?;

        let in_use = File::open(&generated)?;
        in_use.lock_shared()?;

        let mut host = Self {
            _in_use: in_use,
            tool_env: [&toolchains.env[..], &trust::host_variables(&env), &registries.env].concat(),
            toolchain_env: toolchains.env,
            env: [&trust.env()[..], &registries.env].concat(),
            registries,
            authority,
            certificates: trust.named,
            program_folders: Vec::new(),
            left_out: toolchains.left_out.into_iter().collect(),
            path: toolchains.path,
            links: Vec::new(),
            mounts: Vec::new(),
            basic_mounts: None,
            data: data.to_owned(),
            generated: generated.clone(),
            own_files: written.iter().map(|(path, _)| *path).chain([trust::JAVA_BUNDLE]).collect(),
        };
        for folder in SYSTEM.map(PathBuf::from) {
            match folder.read_link() {
                Ok(target) => host.links.push(Entry::Symlink { target, path: folder }),
                Err(_) => host.share(folder),
            }
        }
        host.mount(generated.join("etc"), "/etc".into());
        let is_in_system = |program| {
            let found = which::which(program).ok().and_then(|path| path.canonicalize().ok());
            found.is_some_and(|path| SYSTEM.iter().any(|folder| path.starts_with(folder)))
        };
        let basic_mounts = ["bash", "git"].into_iter().all(is_in_system).then_some(host.mounts.len());

        host.links.extend(links_to_settings());
        in_etc.into_iter().filter(|path| path.is_dir()).for_each(|path| host.mount(path.clone(), path));
        toolchains
            .shared
            .into_iter()
            .chain(elsewhere)
            .chain(BESIDE_SYSTEM.into_iter().chain([PROCESSORS]).map(PathBuf::from))
            .for_each(|path| host.share(path));
        toolchains.credentials.into_iter().for_each(|file| host.mount(generated.join(etc::EMPTY_FILE), file));
        host.program_folders = toolchains.program_folders.into_iter().filter(|folder| !host.shows(folder)).collect();
        host.basic_mounts = basic_mounts;
        Ok(host)
    }

    /// Removes the files that were generated for other settings or releases, and that no process has used for `age`.
    pub async fn remove_unused_files(&self, age: Duration) -> Result<()> {
        for entry in fs::read_dir(self.data.join(FOLDER))?.flatten().filter(|entry| entry.file_name() != AUTHORITY) {
            // A younger one may be a draft that another process is writing.
            let is_old = time_since_change(&entry.path()).is_some_and(|own| own > age.max(Duration::from_hours(1)));
            if is_old && File::open(entry.path())?.try_lock().is_ok() {
                remove_tree(&entry.path()).await?;
            }
        }
        Ok(())
    }

    /// Gives the mounts and the links through which one sandbox sees the host.
    pub(crate) fn view(&self, spec: &Spec) -> Vec<Entry> {
        let basic = self.basic_mounts.filter(|_| !spec.needs_toolchains);
        let mounts = self.masked(&self.mounts[..basic.unwrap_or(self.mounts.len())], spec);
        // A toolchain may have been removed since the server started.
        let mounts = mounts.into_iter().filter(|mount| mount.source.exists()).map(Entry::Mount);
        let program_folders = || self.program_folders.iter().filter(|_| basic.is_none());
        // The empty folders come first, because a toolchain may lie below one.
        let empty = program_folders().cloned().map(Entry::EmptyFolder);
        let mut entries: Vec<Entry> = empty.chain(mounts).chain(self.links.clone()).collect();
        for folder in program_folders() {
            // The programs are listed anew, because they come and go while a server runs.
            entries.extend(programs::in_folder(folder).filter(|path| !self.shows(path)).map(|path| {
                match path.read_link() {
                    Ok(target) => Entry::Symlink { target, path },
                    Err(_) => Entry::Mount(Mount { source: path.clone(), target: path, writable: false }),
                }
            }));
        }
        entries
    }

    /// Gives what a sandbox with an image gets from the host: Rondo's own files in `/etc`, and the processors.
    pub(crate) fn view_in_image(&self) -> Vec<Entry> {
        let mount =
            |source: &Path, target: &str| Mount { source: source.to_owned(), target: target.into(), writable: false };
        let mounts = [mount(&self.generated, GENERATED), mount(PROCESSORS.as_ref(), PROCESSORS)];
        let link = |path: &&str| Entry::Symlink { target: format!("{GENERATED}{path}").into(), path: path.into() };
        let files = self.own_files.iter().filter(|path| path.starts_with("/etc/")).map(link);
        let mounts = mounts.into_iter().filter(|mount| mount.source.exists()).map(Entry::Mount);
        mounts.chain(files).chain(links_to_settings()).collect()
    }

    /// Tells whether a sandbox without an image has a program on its `PATH`.
    pub fn has_program(&self, name: &str) -> bool {
        self.path.iter().any(|folder| programs::is_program(&Path::new(folder).join(name)))
    }

    /// Gives a text that changes when the host's program of that name is replaced, or the host's settings change.
    pub fn fingerprint(&self, program: &str) -> String {
        let files = self.path.iter().map(|folder| Path::new(folder).join(program));
        let found = files.filter_map(|file| Some((file.canonicalize().ok()?, file.metadata().ok()?.modified().ok()?)));
        format!("{:?}", (found.collect::<Vec<_>>(), &self.toolchain_env, &self.env, &self.generated))
    }

    /// Gives the mounts with Rondo's data and the spec's hidden folders masked.
    fn masked(&self, mounted: &[Mount], spec: &Spec) -> Vec<Mount> {
        let is_inside = |folder: &&PathBuf| {
            mounted.iter().any(|mount| folder.starts_with(&mount.target) && **folder != mount.target)
        };
        let mut exposed: Vec<&PathBuf> = spec.hidden.iter().chain([&self.data]).filter(is_inside).collect();
        exposed.sort();
        exposed.dedup_by(|inner, outer| inner.starts_with(outer));
        let is_masked = |mount: &&Mount| exposed.iter().any(|folder| mount.target.starts_with(folder));
        let masks = exposed.iter().map(|folder| Mount {
            source: self.generated.join(etc::MASK_FOLDER),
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
        if !self.shows(&path) && path.exists() {
            self.mount(path.clone(), path);
        }
    }

    fn shows(&self, path: &Path) -> bool {
        let mut shown =
            self.mounts.iter().map(|mount| mount.target.as_path()).chain(self.links.iter().map(Entry::path));
        shown.any(|shown| path.starts_with(shown))
    }
}

/// Cargo and Yarn look for their settings in every folder above the workspace.
fn links_to_settings() -> [Entry; 2] {
    ["cargo", "yarnrc.yml"]
        .map(|name| Entry::Symlink { target: format!("etc/{name}").into(), path: format!("/.{name}").into() })
}
