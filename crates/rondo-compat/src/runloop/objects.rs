//! Runloop's objects, which are files that an org uploads and downloads through signed URLs.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use rondo_core::{
    catalog::registry::{NewObject, Object, ObjectFilter, ObjectFormat, ObjectState},
    identity::access::Denied,
    page::{Counted, Listing},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    paging::{PageInfo, Paging},
    sharing::refuse_public,
};

/// How long a signed URL works, unless the request asks for another time.
pub const URL_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const LONGEST_URL_SECONDS: u32 = 7 * 24 * 3600;

/// An object that is about to be uploaded.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewObject")]
pub struct New {
    pub name: String,
    pub content_type: ObjectFormat,
    pub metadata: Option<BTreeMap<String, String>>,
    /// The number of milliseconds after which the object is deleted.
    pub ttl_ms: Option<u64>,
    /// Whether other orgs may use the object. Only false is accepted.
    pub is_public: Option<bool>,
}

/// A file that an org has uploaded, or is about to upload.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Object")]
pub struct View {
    pub id: String,
    pub name: String,
    /// The state of the object, which is `UPLOADING`, `READ_ONLY` or `DELETED`.
    pub state: String,
    pub content_type: ObjectFormat,
    pub create_time_ms: i64,
    pub size_bytes: Option<u64>,
    pub delete_after_time_ms: Option<i64>,
    pub metadata: Option<BTreeMap<String, String>>,
    /// The URL to which the bytes are sent with PUT. Only the answer that makes the object has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upload_url: Option<String>,
}

/// One page of objects.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct List {
    objects: Vec<View>,
    #[serde(flatten)]
    page: PageInfo,
}

/// A signed URL from which an object's bytes can be fetched with no key.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Download {
    pub download_url: String,
}

/// The query parameters that narrow a list of objects.
#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    name: Option<String>,
    search: Option<String>,
    #[schemars(with = "Option<String>")]
    content_type: Option<ObjectFormat>,
    state: Option<String>,
}

/// The query parameters of a request for a download URL.
#[derive(Deserialize, JsonSchema)]
pub struct DownloadQuery {
    /// The number of seconds for which the URL works, up to a week. The default is an hour.
    duration_seconds: Option<u32>,
}

impl TryFrom<New> for NewObject {
    type Error = Denied;

    fn try_from(new: New) -> Result<Self, Denied> {
        refuse_public(new.is_public)?;
        let lifetime = new.ttl_ms.map(|ttl| SignedDuration::from_millis(ttl.try_into().unwrap_or(i64::MAX)));
        Ok(Self { name: new.name, packing: new.content_type, metadata: new.metadata, lifetime })
    }
}

impl View {
    pub fn with_upload_url(object: Object, url: String) -> Self {
        Self { upload_url: Some(url), ..object.into() }
    }
}

impl From<Object> for View {
    fn from(object: Object) -> Self {
        Self {
            id: object.id.to_string(),
            name: object.name,
            state: object.state.to_string().to_uppercase(),
            content_type: object.packing,
            create_time_ms: object.created_at.as_millisecond(),
            size_bytes: object.content.map(|content| content.bytes),
            delete_after_time_ms: object.expires_at.map(|time| time.as_millisecond()),
            metadata: object.metadata,
            upload_url: None,
        }
    }
}

impl List {
    pub fn new(paging: &Paging, found: Counted<Object>) -> Self {
        let (objects, page) = paging.split(found);
        Self { objects, page }
    }

    pub fn empty(paging: &Paging) -> Self {
        Self::new(paging, Counted { page: Listing { items: Vec::new(), has_more: false }, total: 0 })
    }
}

impl TryFrom<Filter> for ObjectFilter {
    type Error = Denied;

    fn try_from(filter: Filter) -> Result<Self, Denied> {
        let unknown = |_| Denied::invalid("state", "it is not a state", "give UPLOADING, READ_ONLY or DELETED");
        let state = filter.state.map(|state| state.to_lowercase().parse()).transpose().map_err(unknown)?;
        Ok(Self { name: filter.name, search: filter.search, packing: filter.content_type, state })
    }
}

impl DownloadQuery {
    /// Gives how long the URL is to work. An object that has no bytes to download is refused.
    pub fn url_lifetime(&self, state: ObjectState) -> Result<SignedDuration, Denied> {
        match (state, self.duration_seconds) {
            (ObjectState::ReadOnly, None) => Ok(URL_LIFETIME),
            (ObjectState::ReadOnly, Some(seconds @ 1..=LONGEST_URL_SECONDS)) => {
                Ok(SignedDuration::from_secs(seconds.into()))
            }
            (ObjectState::ReadOnly, Some(_)) => {
                Err(Denied::invalid("duration_seconds", "it is out of range", "give from a second to a week"))
            }
            (ObjectState::Uploading, _) => {
                Err(Denied::invalid("id", "the object is not complete", "upload it and complete it"))
            }
            (ObjectState::Deleted, _) => Err(Denied::invalid("id", "the object has been deleted", "upload another")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_complete_object_gets_a_download_url_and_for_at_most_a_week() {
        let lifetime = |state, duration_seconds| DownloadQuery { duration_seconds }.url_lifetime(state).ok();
        assert_eq!(lifetime(ObjectState::ReadOnly, None), Some(SignedDuration::from_secs(3600)));
        assert_eq!(lifetime(ObjectState::ReadOnly, Some(604_800)), Some(SignedDuration::from_hours(168)));
        assert_eq!(lifetime(ObjectState::ReadOnly, Some(604_801)), None);
        assert_eq!(lifetime(ObjectState::ReadOnly, Some(0)), None);
        assert_eq!(lifetime(ObjectState::Uploading, None), None);
    }

    #[test]
    fn a_state_is_read_in_runloops_upper_case() {
        let read = |state: &str| ObjectFilter::try_from(Filter::deserialize(json!({"state": state})).unwrap());
        assert_eq!(read("READ_ONLY").unwrap().state, Some(ObjectState::ReadOnly));
        assert!(read("READY").is_err());
    }
}
