//! What is asked of a toolchain's version, and the choice of a version that meets it.

use std::{cmp::Reverse, fmt};

use super::{language::Language, version::Version};
use crate::text;

/// The highest minor or patch number that is tried, to find out whether a range admits any release of a line.
const HIGHEST_TRIED: u32 = 99;

/// One thing that a file or a key asks of a version.
#[derive(Clone, Debug)]
pub struct Constraint {
    rule: Rule,
    written: String,
    /// The file or the key that asks for it.
    pub(super) source: String,
}

#[derive(Clone, Debug)]
enum Rule {
    Pin(Version),
    AtLeast(Version),
    NpmRange(Box<nodejs_semver::Range>),
    PythonRange(pep440_rs::VersionSpecifiers),
}

/// All that is asked of one toolchain or package. With no constraint, any version will do.
#[derive(Clone, Debug, Default)]
pub struct Requirement {
    /// The language, unless this is for another kind of package.
    pub language: Option<Language>,
    pub constraints: Vec<Constraint>,
}

impl Constraint {
    pub fn pin(version: Version, source: &str) -> Self {
        Self::new(&version.to_string(), Rule::Pin(version), source)
    }

    pub(crate) fn at_least(version: Version, source: &str) -> Self {
        Self::new(&format!(">={version}"), Rule::AtLeast(version), source)
    }

    /// Reads a range as npm and Poetry write it.
    pub(crate) fn npm_range(text: &str, source: &str) -> Option<Self> {
        let range = nodejs_semver::Range::parse(text.replace(',', " ")).ok()?;
        Some(Self::new(text, Rule::NpmRange(Box::new(range)), source))
    }

    pub(crate) fn python_range(text: &str, source: &str) -> Option<Self> {
        Some(Self::new(text, Rule::PythonRange(text.parse().ok()?), source))
    }

    fn new(written: &str, rule: Rule, source: &str) -> Self {
        Self { rule, written: text::one_line(written, 100), source: source.to_owned() }
    }

    pub(crate) fn pinned(&self) -> Option<&Version> {
        if let Rule::Pin(version) = &self.rule { Some(version) } else { None }
    }

    pub(super) fn admits(&self, version: &Version) -> bool {
        let [major, minor, patch] = [0, 1, 2].map(|index| u64::from(version.part(index)));
        match &self.rule {
            Rule::Pin(start) => version.is_within(start),
            Rule::AtLeast(lowest) => version >= lowest || version.is_within(lowest),
            Rule::NpmRange(range) => range.satisfies(&(major, minor, patch).into()),
            Rule::PythonRange(range) => range.contains(&pep440_rs::Version::new([major, minor, patch])),
        }
    }

    /// Tells whether some release of a line, be it real or not, would meet the constraint.
    pub(crate) fn admits_line(&self, line: &Version) -> bool {
        if let Rule::Pin(pin) = &self.rule {
            return line.is_within(&pin.cut_to(line.0.len())) || pin.is_within(line);
        }
        let release = |ending: [u32; 2]| Version([&line.0[..], &ending].concat());
        (0..=HIGHEST_TRIED)
            .flat_map(|number| [[number, 0], [number, HIGHEST_TRIED]])
            .any(|it| self.admits(&release(it)))
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.written, self.source)
    }
}

impl Requirement {
    /// Makes the requirement of a key of the loop, which may name no version.
    pub fn of_key(language: Option<Language>, version: Option<&Version>, key: &str) -> Self {
        Self { language, constraints: Vec::from_iter(version.map(|version| Constraint::pin(version.clone(), key))) }
    }

    pub fn is_met_by(&self, version: &Version) -> bool {
        self.constraints.iter().all(|constraint| constraint.admits(version))
    }

    /// Tells whether a version is of a line that could meet the requirement.
    pub fn admits_line_of(&self, version: &Version) -> bool {
        self.constraints.iter().all(|constraint| constraint.admits_line(&self.line_of(version)))
    }

    pub fn line_of(&self, version: &Version) -> Version {
        version.cut_to(self.language.map_or(1, Language::line_length))
    }

    /// Gives the most exact version that is pinned, if any is.
    pub fn pinned(&self) -> Option<&Version> {
        self.constraints.iter().filter_map(Constraint::pinned).max_by_key(|pin| pin.0.len())
    }

    /// Chooses the best version that meets the requirement, or else the nearest of a line that could.
    pub fn choose<'a>(&self, offered: &'a [Version]) -> Option<&'a Version> {
        let best = offered.iter().filter(|version| self.is_met_by(version)).max_by_key(|version| self.rank(version));
        best.or_else(|| self.nearest(offered))
    }

    /// Ranks a version: the usual line comes first, then older lines, then newer ones, and within a line the newest.
    fn rank(&self, version: &Version) -> impl Ord + use<> {
        let line = self.line_of(version);
        let is_supported_for_long = self.language != Some(Language::Node) || version.part(0).is_multiple_of(2);
        let is_newer = self.language.and_then(Language::usual_line).is_some_and(|usual| line > usual);
        (is_supported_for_long, Reverse(is_newer.then_some(line)), version.clone())
    }

    fn nearest<'a>(&self, offered: &'a [Version]) -> Option<&'a Version> {
        let of_line = || offered.iter().filter(|version| self.admits_line_of(version));
        let ranges = || self.constraints.iter().filter(|constraint| constraint.pinned().is_none());
        // A later release has all that the pinned one has, so it comes before an earlier one.
        let next_later = self.pinned().and_then(|pin| {
            of_line().filter(|version| *version > pin && ranges().all(|range| range.admits(version))).min()
        });
        // Go downloads the toolchain that a module needs by itself, provided that there is one to start with.
        let to_start_with =
            || offered.iter().max().filter(|_| self.language == Some(Language::Go) && self.pinned().is_none());
        next_later.or_else(|| of_line().max_by_key(|version| self.rank(version))).or_else(to_start_with)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.constraints.as_slice() {
            [] => "in any version".fmt(f),
            all => all.iter().map(Constraint::to_string).collect::<Vec<_>>().join(" and ").fmt(f),
        }
    }
}
