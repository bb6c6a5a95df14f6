//! An environment's cached `setup`, and the files on which its result depends.

use serde::{Deserialize, Serialize};

use crate::paths::Globs;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    pub lines: Vec<String>,
    /// Patterns for the files of the repository on which the result of `lines` depends.
    pub inputs: Vec<String>,
}

impl Setup {
    pub fn names_variable(&self, name: &str) -> bool {
        self.lines
            .iter()
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .any(|word| word == name)
    }

    /// Gives a test of whether the result depends on a file, because `inputs` matches it or a line names it. A line may
    /// change its folder first, so a name counts at any depth.
    pub fn depends_on(&self) -> impl FnMut(&str) -> bool + use<> {
        let mut is_input = Globs::new(&self.inputs).for_many();
        let quoted = self.lines.iter().flat_map(|line| line.split(['"', '\'']).skip(1).step_by(2));
        let words =
            self.lines.iter().flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"'`=;&|<>(),".contains(c)));
        let names: Vec<String> = words.chain(quoted).map(relative_path).filter(|name| !name.is_empty()).collect();
        let patterns = names.iter().filter(|name| name.contains('*') && name.contains(char::is_alphanumeric));
        let patterns = patterns.filter_map(|pattern| Globs::validate(&format!("**/{pattern}")).ok());
        let mut is_matched = Globs::new(&patterns.collect::<Vec<_>>()).for_many();
        move |path| {
            let is_named =
                |name: &String| path.strip_suffix(name).is_some_and(|front| front.is_empty() || front.ends_with('/'));
            is_input(path) || names.iter().any(is_named) || is_matched(path)
        }
    }
}

/// Removes from a word whatever says where a path starts, such as `./`, `/work/` or `$PWD/`.
fn relative_path(word: &str) -> String {
    let parts = word.strip_prefix("/work/").unwrap_or(word).split('/');
    parts.filter(|part| !["", ".", ".."].contains(part) && !part.starts_with('$')).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_a_line_names_is_an_input_and_a_folder_is_not() {
        let lines =
            ["sh install.sh && ./tools/more", "cd web; pip install -r=\"$PWD/my deps.txt\" <../list", "cat ci/*.env"];
        let inputs = ["*.lock", "patches/", "!*.md"].map(str::to_owned).into();
        let mut depends_on = Setup { lines: lines.map(str::to_owned).into(), inputs }.depends_on();
        for path in ["install.sh", "tools/more", "web/my deps.txt", "list", "ci/a.env", "Cargo.lock", "patches/a/b"] {
            assert!(depends_on(path), "{path}");
        }
        for path in ["patches/a/b.md", "web/app.js", "reinstall.sh", "more", "ci/a.yml"] {
            assert!(!depends_on(path), "{path}");
        }
    }
}
