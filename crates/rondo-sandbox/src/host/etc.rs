//! Generates the sandbox's `/etc`. It holds only what programs need, because readable files of the host's can hold
//! credentials.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::spec::{HOME, LFS_FILTER, PROGRAM};

#[rustfmt::skip]
const FROM_HOST: [&str; 47] = [
    "alternatives", "ld.so.cache", "ld.so.conf", "os-release", "debian_version", "lsb-release", "redhat-release",
    "protocols", "services", "mime.types", "magic", "locale.alias", "inputrc", "shells", "papersize",
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "ca-certificates/extracted",
    "crypto-policies", "fonts", "xml", "sgml", "texmf", "ghostscript", "groff", "mono", "groovy", "ant.conf",
    "maven/m2.conf", "maven/logging", "chromium/master_preferences", "firefox-esr", "perl/Net/libnet.cfg",
    "R/Renviron", "R/Makeconf", "R/ldpaths", "R/repositories", "postgresql-common/user_clusters",
    "postgresql-common/createcluster.conf", "python3/debian_config", "gdb/gdbinit", "manpath.config", "ethertypes", "rpc",
];
/// The starts of the names of further folders, which end in a version.
const VERSIONED: [&str; 2] = ["java", "ImageMagick"];
/// The folder of scripts that adapt a program to the sandbox.
pub const WRAPPERS: &str = "/etc/rondo/bin";

/// The path at which a sandbox sees a file, and its text.
pub(super) type File = (&'static str, String);

pub(super) const EMPTY_FILE: &str = "cover/empty";
pub(super) const MASK_FOLDER: &str = "cover";

/// Gives the paths of the host's `/etc` that sandboxes get.
pub(super) fn host_paths() -> impl Iterator<Item = PathBuf> {
    let children = |folder: &str| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_versioned =
        |path: &PathBuf| VERSIONED.iter().any(|start| path.to_string_lossy()["/etc/".len()..].starts_with(start));
    // PHP loads no extension without these. Its php.ini may hold passwords.
    let php = children("/etc/php").flat_map(|version| ["mods-available", "cli/conf.d"].map(|part| version.join(part)));
    FROM_HOST
        .iter()
        .map(|name| Path::new("/etc").join(name))
        .chain(children("/etc").filter(is_versioned))
        .chain(php)
        .chain(children("/etc/chromium.d"))
}

/// Gives the files that describe the sandbox as a machine of its own.
pub(super) fn system_files(uid: u32, gid: u32) -> [File; 11] {
    let nobody = "nobody:x:65534:65534::/nonexistent:/bin/false";
    let git = format!(
        "[user]\nname = Rondo\nemail = rondo@localhost\n[gc]\nauto = 0\n[filter \"lfs\"]\nrequired = true\n\
         process = {PROGRAM} {LFS_FILTER} \\\"$(git rev-parse --git-common-dir)\\\"\n"
    );
    [
        ("/etc/passwd", format!("root:x:0:0::/:/bin/false\nrondo:x:{uid}:{gid}::{HOME}:/bin/bash\n{nobody}\n")),
        ("/etc/group", format!("root:x:0:\nrondo:x:{gid}:\nnogroup:x:65534:\n")),
        ("/etc/hosts", "127.0.0.1 localhost rondo\n::1 localhost ip6-localhost\n".into()),
        ("/etc/hostname", "rondo\n".into()),
        // Some resolvers fail without this file, even for a name in `hosts`.
        ("/etc/resolv.conf", "nameserver 127.0.0.1\n".into()),
        ("/etc/timezone", "Etc/UTC\n".into()),
        ("/etc/machine-id", format!("{:032x}\n", 1)),
        ("/etc/gitconfig", git),
        // Debian's Chromium reads this as it starts. Its own sandbox needs user namespaces, which a loop must ask for.
        (
            "/etc/chromium.d/rondo",
            "unshare -U true 2>/dev/null || CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n".into(),
        ),
        ("/etc/rondo/bin/corepack", include_str!("../scripts/corepack.sh").into()),
        (EMPTY_FILE, String::new()),
    ]
}

/// Makes a folder below `parent` with the written files, a copy of each file in `from_host`, and a mount point for each
/// of its folders. The folder is named by what it holds, so that a running sandbox never sees it change. `finish` may
/// add files that follow from those. It is given a function that says where a path of the sandbox lies.
pub(super) fn generate(
    parent: &Path,
    written: &[File],
    from_host: &[PathBuf],
    finish: impl FnOnce(&dyn Fn(&str) -> io::Result<PathBuf>) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let copies = from_host
        .iter()
        .filter(|path| path.is_file())
        .map(|path| path.metadata().and_then(|file| file.modified()).ok());
    let mut hasher = DefaultHasher::new();
    (written, from_host, copies.collect::<Vec<_>>()).hash(&mut hasher);
    let folder = parent.join(format!("{:016x}", hasher.finish()));
    if folder.exists() {
        return Ok(folder);
    }
    let draft = tempfile::tempdir_in(parent)?;
    let place = |path: &Path| {
        let path = draft.path().join(path.strip_prefix("/").unwrap_or(path));
        fs::create_dir_all(path.parent().unwrap_or(parent)).map(|()| path)
    };
    for path in from_host {
        if path.is_dir() {
            fs::create_dir_all(place(path)?)?;
        } else {
            fs::copy(path, place(path)?)?;
        }
    }
    written.iter().try_for_each(|(name, contents)| fs::write(place(Path::new(name))?, contents))?;
    finish(&|path| place(Path::new(path)))?;
    for entry in WalkDir::new(draft.path()).min_depth(1) {
        let entry = entry?;
        let is_executable = entry.file_type().is_dir() || entry.path().starts_with(draft.path().join("etc/rondo"));
        fs::set_permissions(entry.path(), fs::Permissions::from_mode(if is_executable { 0o755 } else { 0o644 }))?;
    }
    match fs::rename(draft.path(), &folder) {
        Err(error) if !folder.exists() => Err(error),
        _ => Ok(folder),
    }
}
