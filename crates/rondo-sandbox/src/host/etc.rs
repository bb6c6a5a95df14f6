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

use crate::spec::HOME;

#[rustfmt::skip]
const FROM_HOST: [&str; 17] = [
    "alternatives", "ld.so.cache", "os-release", "protocols", "services", "mime.types", "fonts", "ssl/certs",
    "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "ca-certificates/extracted", "crypto-policies",
    "maven/m2.conf", "maven/logging", "chromium.d",
];

/// The path at which a sandbox sees a file, and its text.
pub(super) type File = (&'static str, String);

pub(super) const EMPTY_FILE: &str = "cover/empty";
pub(super) const MASK_FOLDER: &str = "cover";

/// Gives the paths of the host's `/etc` that sandboxes get. Distributions keep part of a JDK there too.
pub(super) fn host_paths() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    let java =
        entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"java")).map(|entry| entry.path());
    FROM_HOST.iter().map(|name| Path::new("/etc").join(name)).chain(java)
}

pub(super) fn identity(uid: u32, gid: u32) -> [File; 5] {
    [
        ("/etc/passwd", format!("root:x:0:0::/:/bin/false\nrondo:x:{uid}:{gid}::{HOME}:/bin/bash\n")),
        ("/etc/group", format!("root:x:0:\nrondo:x:{gid}:\n")),
        ("/etc/hosts", "127.0.0.1 localhost rondo\n::1 localhost\n".into()),
        ("/etc/gitconfig", "[user]\nname = Rondo\nemail = rondo@localhost\n[gc]\nauto = 0\n".into()),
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
        fs::set_permissions(
            entry.path(),
            fs::Permissions::from_mode(if entry.file_type().is_dir() { 0o755 } else { 0o644 }),
        )?;
    }
    match fs::rename(draft.path(), &folder) {
        Err(error) if !folder.exists() => Err(error),
        _ => Ok(folder),
    }
}
