//! Something that a run noticed, tracked to its resolution. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    definition::web_address,
    ids::{EntryId, FindingId, LoopId, RunId},
    problem::Problem,
    text, words,
};

const LONGEST_TITLE: usize = 300;
const LONGEST_TEXT: usize = 16 * 1024;
const LONGEST_TAG: usize = 100;
const MOST_ITEMS: usize = 20;

words! {
    pub enum FindingState { Open, InProgress, Resolved, Ignored }
}

words! {
    pub enum LinkKind { Ticket, PullRequest }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub id: FindingId,
    pub state: FindingState,
    pub title: String,
    pub analysis: String,
    pub recommendation: String,
    pub expected_improvement: String,
    pub tags: Vec<String>,
    pub links: Vec<Link>,
    pub observation_count: u64,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    #[serde(rename = "type")]
    pub kind: LinkKind,
    pub url: String,
}

/// One time that it was seen. The server fills in the loop and the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    pub id: EntryId,
    pub evidence: Vec<String>,
    pub loop_id: Option<LoopId>,
    pub run_id: Option<RunId>,
    #[schemars(with = "String")]
    pub observed_at: Timestamp,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFinding {
    /// One line that says what is wrong.
    pub title: String,
    /// Why it happens.
    pub analysis: String,
    /// What should be done.
    pub recommendation: String,
    /// What would then be better.
    pub expected_improvement: String,
    /// What was seen, such as paths, log lines or links.
    pub evidence: Vec<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(skip)]
    pub observed_at: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindingEdit {
    pub state: Option<FindingState>,
    pub title: Option<String>,
    pub analysis: Option<String>,
    pub recommendation: Option<String>,
    pub expected_improvement: Option<String>,
    /// Replaces them all.
    pub tags: Option<Vec<String>>,
    /// Adds an observation.
    pub evidence: Option<Vec<String>>,
    #[serde(skip)]
    pub observed_at: Option<Timestamp>,
    pub link: Option<Link>,
    /// The URL of a link to remove.
    pub unlink: Option<String>,
}

impl Finding {
    /// Gives the evidence of its first observation with it.
    pub fn new(id: FindingId, new: NewFinding, now: Timestamp) -> Result<(Self, Option<Vec<String>>), Problem> {
        let mut finding = Self {
            id,
            state: FindingState::Open,
            title: String::new(),
            analysis: String::new(),
            recommendation: String::new(),
            expected_improvement: String::new(),
            tags: Vec::new(),
            links: Vec::new(),
            observation_count: 0,
            created_at: now,
            updated_at: now,
        };
        let edit = FindingEdit {
            title: Some(new.title),
            analysis: Some(new.analysis),
            recommendation: Some(new.recommendation),
            expected_improvement: Some(new.expected_improvement),
            tags: Some(new.tags),
            evidence: Some(new.evidence),
            ..FindingEdit::default()
        };
        finding.edit(edit, now).map(|evidence| (finding, evidence))
    }

    /// Gives the evidence of the observation to add, if there is one.
    pub fn edit(&mut self, edit: FindingEdit, now: Timestamp) -> Result<Option<Vec<String>>, Problem> {
        let texts = [
            ("title", &mut self.title, edit.title, LONGEST_TITLE),
            ("analysis", &mut self.analysis, edit.analysis, LONGEST_TEXT),
            ("recommendation", &mut self.recommendation, edit.recommendation, LONGEST_TEXT),
            ("expected_improvement", &mut self.expected_improvement, edit.expected_improvement, LONGEST_TEXT),
        ];
        for (key, field, given, longest) in texts {
            if let Some(given) = given {
                *field = filled(key, &given, longest)?;
            }
        }
        if let Some(tags) = edit.tags {
            self.tags = items("tags", &tags, 0, LONGEST_TAG)?;
        }
        self.relink(edit.link, edit.unlink.as_deref())?;
        self.state = edit.state.unwrap_or(self.state);
        self.updated_at = now;
        self.observation_count += u64::from(edit.evidence.is_some());
        edit.evidence.map(|evidence| items("evidence", &evidence, 1, LONGEST_TEXT)).transpose()
    }

    /// The first link means that someone is working on it, and taking the last away that nobody is.
    fn relink(&mut self, link: Option<Link>, unlink: Option<&str>) -> Result<(), Problem> {
        let was_linked = !self.links.is_empty();
        let replaced = [unlink, link.as_ref().map(|link| link.url.as_str())];
        self.links.retain(|kept| !replaced.contains(&Some(&kept.url)));
        if let Some(link) = link {
            web_address(&filled("link.url", &link.url, 2000)?).map_err(|problem| problem.at_key("link.url"))?;
            self.links.push(link);
        }
        if self.links.len() > MOST_ITEMS {
            return Err(Problem::new(format!("it has {MOST_ITEMS} links"), "remove one first").at_key("link"));
        }
        match (self.state, was_linked, !self.links.is_empty()) {
            (FindingState::Open, false, true) => self.state = FindingState::InProgress,
            (FindingState::InProgress, true, false) => self.state = FindingState::Open,
            _ => {}
        }
        Ok(())
    }
}

/// Plain text that is neither empty nor longer than `longest`.
pub fn filled(key: &str, given: &str, longest: usize) -> Result<String, Problem> {
    let problem = || Problem::new("it is empty or too long", format!("give 1 to {longest} bytes of text")).at_key(key);
    Some(text::plain(given).trim().to_owned()).filter(|text| (1..=longest).contains(&text.len())).ok_or_else(problem)
}

fn items(key: &str, given: &[String], fewest: usize, longest: usize) -> Result<Vec<String>, Problem> {
    if !(fewest..=MOST_ITEMS).contains(&given.len()) {
        let problem = Problem::new(format!("it has {} items", given.len()), format!("give {fewest} to {MOST_ITEMS}"));
        return Err(problem.at_key(key));
    }
    given.iter().map(|item| filled(key, item, longest)).collect()
}
