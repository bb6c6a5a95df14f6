//! The languages whose toolchains Rondo can provide, and how their versions are spelt.

use super::version::Version;
use crate::{problem::Problem, string_enum};

/// The code names of Node's long-term releases. The first is that of Node 4, and each further one is two majors on.
const NODE_CODE_NAMES: [&str; 12] = [
    "argon", "boron", "carbon", "dubnium", "erbium", "fermium", "gallium", "hydrogen", "iron", "jod", "krypton",
    "lithium",
];

string_enum! {
    #[derive(PartialOrd, Ord)]
    pub enum Language {
        #[strum(to_string = "node", serialize = "nodejs")]
        Node,
        Python,
        #[strum(to_string = "go", serialize = "golang")]
        Go,
        Java,
        Ruby,
        Rust,
    }
}

impl Language {
    pub const ALL: [Self; 6] = [Self::Node, Self::Python, Self::Go, Self::Java, Self::Ruby, Self::Rust];

    /// Gives how many numbers of a version name its release line, within which one release can stand in for another.
    pub fn line_length(self) -> usize {
        match self {
            Self::Node | Self::Java => 1,
            Self::Python | Self::Go | Self::Ruby | Self::Rust => 2,
        }
    }

    /// Gives the line to install where several would do. It is one that libraries have had time to support. Go and
    /// Rust keep old code working, so they get the newest.
    pub fn usual_line(self) -> Option<Version> {
        match self {
            Self::Node => Some(Version(vec![24])),
            Self::Python => Some(Version(vec![3, 13])),
            Self::Java => Some(Version(vec![21])),
            Self::Ruby => Some(Version(vec![3, 4])),
            Self::Go | Self::Rust => None,
        }
    }

    /// Reads a version as version managers spell it. Gives `None` for a word such as `stable`, which any version meets.
    pub fn read_version(self, text: &str) -> Result<Option<Version>, Problem> {
        let lower = text.trim().trim_matches(['"', '\'']).to_lowercase();
        let word = lower.strip_prefix("prefix:").unwrap_or(&lower);
        let number = match (self, word) {
            (_, "system" | "*") | (Self::Go | Self::Rust, "stable" | "latest") => return Ok(None),
            (_, "latest" | "lts" | "lts/*" | "stable" | "current" | "node") => return Ok(self.usual_line()),
            (Self::Node, _) => {
                let name = word.trim_start_matches("lts").trim_start_matches(['/', '-']);
                match NODE_CODE_NAMES.iter().position(|known| *known == name) {
                    Some(index) => return Ok(Some(Version(vec![4 + 2 * index as u32]))),
                    None => word,
                }
            }
            (Self::Python, _) => {
                word.trim_start_matches("cpython").trim_start_matches("python").trim_start_matches(['-', '@'])
            }
            (Self::Go, _) => without_suffix(word.trim_start_matches("go"), &["rc", "beta", "-"]),
            (Self::Ruby, _) => without_suffix(word.trim_start_matches("ruby-"), &["-p", "p", "@"]),
            (Self::Rust, _) => without_suffix(word, &["-"]),
            // A JDK is named like `temurin-21.0.2+13`, `17.0.9-tem` or `1.8`. Its vendors number their updates apart.
            (Self::Java, _) => {
                let number = word.trim_start_matches(|c: char| !c.is_ascii_digit());
                without_suffix(number.strip_prefix("1.").unwrap_or(number), &[".", "+", "-", "u"])
            }
        };
        let unreadable =
            |problem: Problem| Problem::new(format!("`{text}` is not a version of {self}"), problem.remedy);
        number.parse().map(Some).map_err(unreadable)
    }
}

fn without_suffix<'a>(text: &'a str, marks: &[&str]) -> &'a str {
    marks.iter().fold(text, |text, mark| text.split(mark).next().unwrap_or(text))
}
