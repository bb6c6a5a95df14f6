//! A finding is something that a run noticed, tracked to its resolution. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    definition::web_address,
    ids::{EntryId, FindingId, LoopId, RunId},
    problem::Problem,
    string_enum,
    text::filled,
};

const LONGEST_TITLE: usize = 300;
const LONGEST_TEXT: usize = 16 * 1024;
const LONGEST_TAG: usize = 100;
const MOST_ITEMS: usize = 20;

string_enum! {
    pub enum FindingState { Open, InProgress, Resolved, Ignored }
}

string_enum! {
    pub enum LinkKind { Ticket, PullRequest }
}

/// Something that a run or a person noticed, tracked to its resolution.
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

/// A ticket or a pull request that deals with a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    #[serde(rename = "type")]
    pub kind: LinkKind,
    pub url: String,
}

/// One occasion on which a finding was seen. The server fills in the loop and the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    pub id: EntryId,
    pub evidence: Vec<String>,
    pub loop_id: Option<LoopId>,
    pub run_id: Option<RunId>,
    #[schemars(with = "String")]
    pub observed_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFinding {
    /// One line that says what is wrong.
    pub title: String,
    /// Why the problem happens.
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

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindingEdit {
    pub state: Option<FindingState>,
    pub title: Option<String>,
    pub analysis: Option<String>,
    pub recommendation: Option<String>,
    pub expected_improvement: Option<String>,
    /// The tags that are to replace all of the finding's tags.
    pub tags: Option<Vec<String>>,
    /// What was seen this time. Giving it adds an observation.
    pub evidence: Option<Vec<String>>,
    #[serde(skip)]
    pub observed_at: Option<Timestamp>,
    /// A link to add.
    pub link: Option<Link>,
    /// The URL of a link to remove.
    pub unlink: Option<String>,
}

impl Finding {
    /// Makes a finding, and gives it together with the evidence of its first observation.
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

    /// Applies an edit, and gives the evidence of the observation to add, if there is one.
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
        // What is seen again has not been resolved.
        if edit.evidence.is_some() && self.state == FindingState::Resolved {
            self.state = FindingState::Open;
        }
        self.state = edit.state.unwrap_or(self.state);
        self.updated_at = now;
        self.observation_count += u64::from(edit.evidence.is_some());
        edit.evidence.map(|evidence| items("evidence", &evidence, 1, LONGEST_TEXT)).transpose()
    }

    /// Adds and removes links. The first link means that someone is working on the finding, and taking the last away
    /// means that nobody is.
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

fn items(key: &str, given: &[String], fewest: usize, longest: usize) -> Result<Vec<String>, Problem> {
    if !(fewest..=MOST_ITEMS).contains(&given.len()) {
        let problem = Problem::new(format!("it has {} items", given.len()), format!("give {fewest} to {MOST_ITEMS}"));
        return Err(problem.at_key(key));
    }
    given.iter().map(|item| filled(key, item, longest)).collect()
}
