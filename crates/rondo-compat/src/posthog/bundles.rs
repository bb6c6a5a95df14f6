//! Translates PostHog's skill bundles to and from entries of the loop's `skills`.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use rondo_core::{
    definition::{SkillRef, as_list, slug},
    loops::{Loop, edit::Edit},
    units::MIB,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    annotation::{ANNOTATION, loop_annotation},
    shape::{self, Field, FieldError, Presence::Required, Shape::*},
};
use crate::json::{items, null_if_empty, object, str_of};

const LARGEST_ZIP: u64 = 10 * MIB;
const BUNDLE: [Field; 6] = [
    ("file_name", Required, Text(255)),
    ("skill_name", Required, Text(255)),
    ("skill_source", Required, Choice(&["user", "repo", "marketplace", "codex"])),
    ("content_sha256", Required, Text(64)),
    ("bundle_format", Required, Choice(&["zip"])),
    ("content_base64", Required, Text(usize::MAX)),
];

/// The bundles of a request, each as answers describe it.
pub struct Bundles(Vec<Value>);

impl Bundles {
    /// Reads and verifies the bundles of a request, and gives their zip archives too.
    pub fn read(body: &Value, now: Timestamp) -> Result<(Self, Vec<Vec<u8>>), FieldError> {
        let body = shape::read(&[("bundles", Required, List(&Fields(&BUNDLE), 10))], body, "", false)?;
        let read = |(index, bundle): (usize, &Value)| {
            let invalid = |key: &str, detail: &str| FieldError::invalid(format!("bundles__{index}__{key}"), detail);
            let zip = BASE64_STANDARD
                .decode(str_of(&bundle["content_base64"]))
                .ok()
                .filter(|zip| zip.len() as u64 <= LARGEST_ZIP);
            let zip = zip.ok_or_else(|| invalid("content_base64", "Give up to 10 MiB, in standard base64."))?;
            if bundle["content_sha256"] != hex::encode(Sha256::digest(&zip)) {
                return Err(invalid("content_sha256", "It is not the archive's digest in lower-case hex."));
            }
            let described = json!({
                "id": Uuid::new_v4().simple().to_string(),
                "skill_name": bundle["skill_name"],
                "skill_source": bundle["skill_source"],
                "size": zip.len(),
                "content_sha256": bundle["content_sha256"],
                "uploaded_at": format!("{now:.6}").replace('Z', "+00:00"),
            });
            Ok((described, zip))
        };
        let (described, zips) = items(&body["bundles"]).iter().enumerate().map(read).collect::<Result<_, _>>()?;
        Ok((Self(described), zips))
    }

    /// Gives the edit that replaces the loop's bundles with these, and keeps its other skills.
    pub fn edit(self, loop_: &Loop) -> Edit {
        let mut skills = as_list(&loop_.definition.keys()["skills"]);
        let mut names = Vec::new();
        skills.retain(|skill| !matches!(str_of(skill).parse(), Ok(SkillRef::Bundle { .. })));
        for (index, bundle) in self.0.iter().enumerate() {
            let name = slug(str_of(&bundle["skill_name"]));
            let name = if names.contains(&name) { format!("{name:.60}-{}", index + 1) } else { name };
            names.push(name.clone());
            skills.push(SkillRef::Bundle { name, digest: str_of(&bundle["content_sha256"]).into() }.to_string().into());
        }
        let mut annotation = object(loop_annotation(loop_));
        annotation.insert("bundles".into(), self.0.into());
        let keys = json!({"skills": null_if_empty(skills)});
        let annotations = json!({ANNOTATION: annotation});
        Edit { keys: object(&keys), is_partial: true, annotations: object(&annotations), ..Edit::default() }
    }
}

/// Lists the uploaded bundles that are still among the loop's skills.
pub(super) fn describe(loop_: &Loop) -> Vec<&Value> {
    let is_in_use = |bundle: &&Value| {
        let has_its_digest =
            |skill: &SkillRef| matches!(skill, SkillRef::Bundle { digest, .. } if bundle["content_sha256"] == *digest);
        loop_.definition.equipment.skills.iter().any(has_its_digest)
    };
    items(&loop_annotation(loop_)["bundles"]).iter().filter(is_in_use).collect()
}
