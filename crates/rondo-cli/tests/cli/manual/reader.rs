//! Follows a page of the manual as its reader would: it saves the page's files and runs its commands, as they are written.

use std::{collections::BTreeSet, fs, path::PathBuf};

use rondo_testkit::manual::{Block, Page};

use crate::support::{Project, Ran, Running, patience::SERVICE_START, server::Api};

/// Runs before each block. It brings back the variables and the folder with which the block before ended.
const RESUME: &str = r#"set -aeuo pipefail; exec 2>&1; source "$SHELL_STATE""#;
const SAVE_ON_EXIT: &str = r#"trap '{ export -p; printf "cd %q\n" "$PWD"; } > "$SHELL_STATE"' EXIT"#;

pub struct Reader<'a> {
    page: Page,
    project: &'a Project,
    replacements: Vec<(String, String)>,
    variables: Vec<(String, String)>,
    followed: BTreeSet<String>,
    background: Vec<Running>,
    state: PathBuf,
}

impl<'a> Reader<'a> {
    /// Opens a page below `docs`. Its commands start in the project's checkout, with the project's variables.
    pub fn new(page: &str, project: &'a Project) -> Self {
        let page = Page::read(&format!("docs/{page}"));
        let state = project.write("shell-state", "");
        let (replacements, variables, followed, background) = Default::default();
        Self { page, project, replacements, variables, followed, background, state }
    }

    /// Replaces a placeholder in every block. Replacements are made in the order in which they are given.
    pub fn replacing(mut self, placeholder: &str, value: &str) -> Self {
        // A page whose address has changed must fail here, and not send a request to that address.
        assert!(self.page.text.contains(placeholder), "{} has no {placeholder}", self.page.path);
        self.replacements.push((placeholder.into(), value.into()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Saves the files and runs the commands under a heading, and gives what they printed.
    #[track_caller]
    pub fn follow(&mut self, heading: &str) -> String {
        self.try_to_follow(heading).unwrap_or_else(|failure| panic!("{}, {heading}: {failure}", self.page.path))
    }

    /// Repeats a section that only looks at something, until it prints the words.
    #[track_caller]
    pub fn follow_until(&mut self, heading: &str, words: &str) -> String {
        let patience = self.project.patience;
        let is_reached = |printed: &Result<String, String>| printed.as_ref().is_ok_and(|text| text.contains(words));
        patience
            .wait_until(&format!("\"{heading}\" prints {words}"), || self.try_to_follow(heading), is_reached)
            .unwrap()
    }

    /// Goes on in a new terminal.
    pub fn forget_variables(&mut self) {
        fs::write(&self.state, "").unwrap();
    }

    /// Gives the API of the server that the page has started, with the admin's key.
    pub fn api(&self) -> Api {
        let read = |name: &str| fs::read_to_string(self.project.path("data").join(name)).unwrap().trim().to_owned();
        Api::new(read("server.url"), &read("admin.key")).with_patience(self.project.patience)
    }

    /// Fails if the page has a command that the test did not run.
    #[track_caller]
    pub fn finish(self) {
        let sections = self.page.blocks.iter().filter(|block| block.is_runnable()).map(|block| &block.section);
        let left_out: BTreeSet<&String> = sections.filter(|section| !self.followed.contains(*section)).collect();
        assert!(left_out.is_empty(), "the test of {} leaves out {left_out:?}", self.page.path);
    }

    fn try_to_follow(&mut self, heading: &str) -> Result<String, String> {
        let blocks = self.page.blocks.iter().filter(|block| block.section == heading);
        let blocks: Vec<Block> = blocks.filter(|it| it.is_runnable() || it.value("title").is_some()).cloned().collect();
        assert!(!blocks.is_empty(), "{} has nothing to do under \"{heading}\"", self.page.path);
        self.followed.insert(heading.into());
        let mut printed = String::new();
        for block in blocks {
            let text = self.replacements.iter().fold(block.text.clone(), |text, (old, new)| text.replace(old, new));
            if let Some(path) = block.value("title") {
                self.save(path, &text);
            } else if block.has_mark("background") {
                self.start(&text);
            } else {
                let ran = self.run(&with_secrets_supplied(&text));
                printed += &ran.stdout;
                if ran.exit.to_string() != block.value("exit").unwrap_or("0") {
                    return Err(format!("exit code {} from\n{text}\n{printed}{}", ran.exit, ran.stderr));
                }
            }
        }
        Ok(printed)
    }

    fn save(&self, path: &str, text: &str) {
        let quoted = shlex::try_quote(text).unwrap();
        let ran = self.run(&format!("mkdir -p \"$(dirname {path})\" && printf %s {quoted} > {path}"));
        assert_eq!(ran.exit, 0, "{}", ran.stdout);
    }

    fn run(&self, script: &str) -> Ran {
        self.shell(&format!("{SAVE_ON_EXIT}\n{script}")).wait()
    }

    /// Starts a block whose last command keeps running. If that is a server or a worker, it waits until it is ready.
    fn start(&mut self, script: &str) {
        let script = with_secrets_supplied(&script.replace("\\\n", " "));
        let (preparation, command) = script.trim_end().rsplit_once('\n').unwrap_or(("", &script));
        let command = match command.contains("--listen") {
            true => command.to_owned(),
            false => command.replace("rondo serve", "rondo serve --listen 127.0.0.1:0"),
        };
        // The program takes the place of its shell, so that ending the process ends the program.
        let mut process = self.shell(&format!("{preparation}\nexec env {command}"));
        for (words, when_ready) in [("rondo serve", "listening"), ("rondo worker", "ready for runs")] {
            if command.contains(words) {
                let output = || {
                    assert!(!process.has_exited(), "{command}\n{}", process.stdout());
                    process.stdout()
                };
                self.project.patience.max(SERVICE_START).wait_for_words(when_ready, output);
            }
        }
        self.background.push(process);
    }

    fn shell(&self, script: &str) -> Running {
        let state = ("SHELL_STATE".to_owned(), self.state.display().to_string());
        self.project.shell(&format!("{RESUME}\n{script}"), &[&self.variables[..], &[state]].concat())
    }
}

/// Turns each `export NAME=...`, whose value a reader would fill in, into a demand that the test has set it.
fn with_secrets_supplied(script: &str) -> String {
    let supply = |line: &str| match line.strip_prefix("export ").and_then(|rest| rest.split_once("=...")) {
        Some((name, _)) => format!(": \"${{{name}:?}}\"\n"),
        None => format!("{line}\n"),
    };
    script.lines().map(supply).collect()
}
