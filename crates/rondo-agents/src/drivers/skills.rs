//! Makes a run's skills visible to its agent.

use rondo_core::run::prompt::SKILLS;
use rondo_sandbox::Spec;

/// A script that links each skill into the folders where agents look for them. It runs in the sandbox, because the host
/// must not write in the agent's home folder.
pub(super) const LINK_SKILLS: &str = r#"for folder in ~/.claude/skills ~/.agents/skills; do
    for skill in "$RONDO_SKILLS"/*; do mkdir -p $folder && rm -rf "$folder/${skill##*/}" && ln -s "$skill" $folder/; done
done
exec "$@""#;

pub(super) fn has_skills(spec: &Spec) -> bool {
    spec.mounts.iter().any(|mount| mount.target.starts_with(SKILLS))
}
