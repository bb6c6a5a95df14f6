//! Follows a path inside an image's folder as if that folder were the root.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

/// The kernel follows no more links in one path either.
const MOST_LINKS: usize = 40;

/// Gives the place on the host to which `path` leads. It always lies within `root`, and passes through no link.
pub fn resolve_within(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut resolved = root.to_owned();
    let mut pending: Vec<OsString> = path.iter().rev().map(Into::into).collect();
    let mut links = 0;
    while let Some(part) = pending.pop() {
        match part.as_encoded_bytes() {
            b"/" => resolved = root.to_owned(),
            b".." if resolved != root => drop(resolved.pop()),
            b"." | b".." => {}
            _ => match resolved.join(&part).read_link() {
                Ok(_) if links == MOST_LINKS => return Err(io::Error::other("its links go round in a circle")),
                Ok(target) => {
                    links += 1;
                    pending.extend(target.iter().rev().map(Into::into));
                }
                Err(_) => resolved.push(part),
            },
        }
    }
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_out_of_the_root() {
        let root = tempfile::tempdir().unwrap();
        for (link, target) in [("lib", "usr/lib"), ("top", "/"), ("up", "../../.."), ("circle", "/circle")] {
            symlink(target, root.path().join(link)).unwrap();
        }
        let resolve = |path: &str| resolve_within(root.path(), path.as_ref());
        assert_eq!(resolve("/lib/a").unwrap(), root.path().join("usr/lib/a"));
        assert_eq!(resolve("../top/up/lib/../etc").unwrap(), root.path().join("usr/etc"));
        assert!(resolve("circle/a").is_err());
    }
}
