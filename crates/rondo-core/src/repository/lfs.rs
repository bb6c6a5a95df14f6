//! A pointer of Git LFS: the few lines that a commit holds in place of a large file.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

const VERSION: &str = "version https://git-lfs.github.com/spec/v1";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pointer {
    /// The SHA-256 of the file, in lower-case hex. It is safe to use as a file's name.
    pub oid: String,
    pub size: u64,
}

impl Pointer {
    /// No pointer is as large as this.
    pub const SIZE_LIMIT: usize = 1024;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text =
            str::from_utf8(bytes).ok().filter(|text| text.len() < Self::SIZE_LIMIT && text.starts_with(VERSION))?;
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
        let oid = value("oid sha256:").filter(|oid| Self::is_oid(oid))?;
        Some(Self { oid: oid.to_owned(), size: value("size ")?.parse().ok()? })
    }

    /// Lists the objects for which a patch adds pointers.
    pub fn oids_added_by(patch: &[u8]) -> BTreeSet<String> {
        let patch = String::from_utf8_lossy(patch);
        let oids = patch.lines().filter_map(|line| line.strip_prefix("+oid sha256:"));
        oids.filter(|oid| Self::is_oid(oid)).map(str::to_owned).collect()
    }

    fn is_oid(text: &str) -> bool {
        text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    }

    /// Gives the place, within a repository's `.git`, where git-lfs keeps the object.
    pub fn path_in_repository(&self) -> String {
        format!("lfs/objects/{}/{}/{}", &self.oid[..2], &self.oid[2..4], self.oid)
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}\noid sha256:{}\nsize {}\n", self.oid, self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_is_read_with_either_line_end_and_never_names_a_path() {
        let pointer = Pointer { oid: "ab".repeat(32), size: 12 };
        let text = pointer.to_string();
        assert_eq!(Pointer::parse(text.as_bytes()).as_ref(), Some(&pointer));
        assert_eq!(Pointer::parse(text.replace('\n', "\r\n").as_bytes()).as_ref(), Some(&pointer));
        assert_eq!(Pointer::parse(text.replacen("abab", "/../", 1).as_bytes()), None);
        assert_eq!(Pointer::parse(text.replace("12", "-1").as_bytes()), None);
    }
}
