//! The files that an org uploads, such as the archive of an agent. The serialised names are public.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::limits::{LARGEST_RECORD, check_label};
use crate::{catalog::object_format::ObjectFormat, ids::ObjectId, problem::Problem, string_enum};

string_enum! {
    pub enum ObjectState { Uploading, ReadOnly, Deleted }
}

/// A file that an org has uploaded, or is about to upload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    pub id: ObjectId,
    pub name: String,
    pub packing: ObjectFormat,
    pub state: ObjectState,
    pub metadata: Option<BTreeMap<String, String>>,
    pub content: Option<Content>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// The stored bytes of an object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    /// The file's name in the folder of objects. Each upload has its own, so that a late one cannot replace what is in
    /// use.
    pub file: String,
    pub digest: String,
    pub bytes: u64,
}

pub struct NewObject {
    pub name: String,
    pub packing: ObjectFormat,
    pub metadata: Option<BTreeMap<String, String>>,
    pub lifetime: Option<SignedDuration>,
}

/// The conditions of a search for objects. Deleted objects are left out unless `state` asks for them.
#[derive(Debug, Default)]
pub struct ObjectFilter {
    pub name: Option<String>,
    pub search: Option<String>,
    pub packing: Option<ObjectFormat>,
    pub state: Option<ObjectState>,
}

impl Object {
    pub fn check(&self) -> Result<(), Problem> {
        check_label(&self.name, "name")?;
        let bytes: usize = self.metadata.iter().flatten().map(|(key, value)| key.len() + value.len() + 8).sum();
        let too_large = || Problem::new("it is over 64 KiB", "put it in the object itself").at_key("metadata");
        (bytes <= LARGEST_RECORD).then_some(()).ok_or_else(too_large)
    }

    /// Shows an object whose time has passed as deleted. Its bytes are removed a little later, but nobody is served
    /// them meanwhile.
    pub fn as_of(self, now: Timestamp) -> Self {
        match self.expires_at.is_some_and(|end| end <= now) {
            true => Self { state: ObjectState::Deleted, ..self },
            false => self,
        }
    }
}
