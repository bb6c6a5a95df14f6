//! Reads the files that an agent left in `$RONDO_OUT`.
//!
//! The files are read only once the sandbox is gone, so that nothing can change under the reader. Regular files alone
//! count, and no link is followed.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    slice,
    str::FromStr,
};

use rondo_core::{
    run,
    text::{self, mask::Mask},
    units::{KIB, MIB, show_size},
};
use serde_json::Value;
use sha2::{Digest, Sha256};
use strum::VariantNames;
use walkdir::{DirEntry, WalkDir};

pub(crate) const RESULT: &str = "result.json";
const LARGEST_RESULT: u64 = MIB;
const LONGEST_SUMMARY: usize = 64 * KIB as usize;
const MOST_FILES: usize = 1000;
const MOST_BYTES: u64 = 256 * MIB;
const MOST_ENTRIES: usize = 10_000;
const DEEPEST: usize = 16;
const MOST_NOTES: usize = 10;

/// A file that becomes an artifact.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ArtifactFile {
    /// The name of the artifact.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

/// The files and the result that an agent or a reviewer left. `Status` is what `result.json` may say.
pub(crate) struct Outputs<Status> {
    /// The files that become artifacts, in the order of their names.
    pub(crate) files: Vec<ArtifactFile>,
    /// The status that `result.json` gives, if it gives one that can be understood.
    pub(crate) status: Option<Status>,
    /// Whether `result.json` is there but cannot be understood.
    pub(crate) is_unclear: bool,
    pub(crate) summary: Option<String>,
    /// The answers that the result offers to its question.
    pub(crate) choices: Vec<String>,
    /// The number of the candidate that a reviewer has chosen.
    pub(crate) choice: Option<u64>,
    pub(crate) notes: Vec<String>,
    bytes: u64,
}

impl<Status: FromStr + VariantNames> Outputs<Status> {
    /// Reads the outputs in `folder`. The file `reported` stands in for `result.json` if that is not there.
    pub(crate) fn read(folder: &Path, reported: &Path, mask: &Mask) -> Self {
        let mut outputs = Self {
            files: Vec::new(),
            status: None,
            is_unclear: false,
            summary: None,
            choices: Vec::new(),
            choice: None,
            notes: Vec::new(),
            bytes: 0,
        };
        // The result is read first, so that no number of other files can crowd it out.
        let result = Some(folder.join(RESULT)).filter(|result| result.symlink_metadata().is_ok());
        if let Err(problem) = outputs.read_result(result.as_deref().unwrap_or(reported), mask) {
            outputs.is_unclear = true;
            outputs.notes.push(format!("{RESULT} cannot be understood: {}", text::one_line(&problem, 200)));
        }
        let mut left_out = 0;
        let mut entries = WalkDir::new(folder).min_depth(1).max_depth(DEEPEST).into_iter();
        for entry in entries.by_ref().take(MOST_ENTRIES) {
            let (path, taken) = match &entry {
                Ok(entry) => (entry.path(), outputs.take(entry, folder, mask)),
                Err(error) => (error.path().unwrap_or(folder), Err("it cannot be read".into())),
            };
            if let Err(why) = taken {
                let name = text::one_line(
                    &mask.text(&text::plain(&path.strip_prefix(folder).unwrap_or(path).to_string_lossy())),
                    100,
                );
                outputs.notes.extend((left_out < MOST_NOTES).then(|| format!("$RONDO_OUT/{name} was left out: {why}")));
                left_out += 1;
            }
        }
        if left_out > MOST_NOTES || entries.next().is_some() {
            outputs.notes.push("more of $RONDO_OUT was left out".into());
        }
        outputs.files.sort();
        outputs
    }

    /// Gives a digest of the files' names and contents.
    pub(crate) fn fingerprint(&self) -> String {
        digest_of(&self.files)
    }

    /// Gives a short digest of each file, by its name.
    pub(crate) fn digests(&self) -> BTreeMap<String, String> {
        self.files.iter().map(|file| (file.name.clone(), digest_of(slice::from_ref(file))[..16].to_owned())).collect()
    }

    /// Adds an entry to the files, or says why it is left out.
    fn take(&mut self, entry: &DirEntry, folder: &Path, mask: &Mask) -> Result<(), String> {
        let name = entry.path().strip_prefix(folder).ok().and_then(Path::to_str).unwrap_or("\0");
        if name == RESULT || (entry.file_type().is_dir() && entry.depth() < DEEPEST) {
            return Ok(());
        }
        if !entry.file_type().is_file() {
            return Err("it is not a regular file, or lies too deep".into());
        }
        // If it were written out next to a checkout, a file in `.git` could become a hook.
        if text::one_line(name, 240) != name || name.split('/').any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err("its name is too long or not plain".into());
        }
        if mask.text(name) != name {
            return Err("its name holds a secret".into());
        }
        let size = entry.metadata().ok().filter(|_| File::open(entry.path()).is_ok()).ok_or("it cannot be read")?.len();
        if self.files.len() >= MOST_FILES || self.bytes + size > MOST_BYTES {
            return Err(format!("a run keeps up to {MOST_FILES} files, of {} in all", show_size(MOST_BYTES)));
        }
        // Prefixing again what is already prefixed keeps two names from becoming one.
        let top = name.split('/').next().unwrap_or(name).trim_start_matches("agent-");
        let is_reserved = run::OWN_NAMES.contains(&top);
        self.bytes += size;
        let name = format!("{}{name}", if is_reserved { "agent-" } else { "" });
        self.files.push(ArtifactFile { name, path: entry.path().to_owned() });
        Ok(())
    }

    fn read_result(&mut self, path: &Path, mask: &Mask) -> Result<(), String> {
        let Ok(file) = path.symlink_metadata() else { return Ok(()) };
        if !file.is_file() || file.len() > LARGEST_RESULT {
            return Err(format!("it is not a regular file of up to {}", show_size(LARGEST_RESULT)));
        }
        let text =
            text::decode(&fs::read(path).map_err(|error| error.to_string())?).map_err(|problem| problem.message)?;
        let mut result: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
        mask.json(&mut result);
        let fields = result.as_object().ok_or("it is not an object")?;
        let field = |name: &str| fields.iter().find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null());
        let as_text =
            |(_, value): (_, &Value)| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let choices = field("choices").and_then(|(_, choices)| choices.as_array()).into_iter().flatten();
        self.choices = run::message::checked_choices(choices.filter_map(Value::as_str));
        self.choice = field("choice").map(as_text).and_then(|number| number.parse().ok());
        self.summary = field("summary")
            .or(field("question"))
            .or(field("reason"))
            .map(as_text)
            .map(|summary| text::plain(&text::head(&summary, LONGEST_SUMMARY)));
        if let Some(status) = field("status").map(as_text) {
            let unknown = |_| format!("`{status}` is not one of {}", Status::VARIANTS.join(", "));
            self.status = Some(status.to_lowercase().replace(['-', ' '], "_").parse().map_err(unknown)?);
        }
        Ok(())
    }
}

fn digest_of(files: &[ArtifactFile]) -> String {
    let mut digest = Sha256::new();
    let mut chunk = vec![0; 64 * 1024];
    for ArtifactFile { name, path } in files {
        digest.update(format!("\0{name}\0"));
        let mut file = File::open(path).ok();
        while let Some(length @ 1..) = file.as_mut().and_then(|file| file.read(&mut chunk).ok()) {
            digest.update(&chunk[..length]);
        }
    }
    hex::encode(digest.finalize())
}
