//! Finds the Node or Python with which an agent or a tool is installed, and on which it runs.

use anyhow::Result;
use rondo_core::{
    catalog::resources::{InstallSource, InstallSpec},
    definition::Source,
    run::provisions::Provisions,
    toolchain::{Language, Requirement},
};
use rondo_environments::{Toolchains, short_digest};

use crate::request::{Purpose, Request};

/// Gives the toolchains that a recipe needs and cannot take from the host.
pub(crate) async fn for_recipe(
    toolchains: &Toolchains,
    recipe: &InstallSpec,
    request: Request<'_>,
) -> Result<Provisions> {
    let Request { is_for_image, observer, .. } = request;
    let is_agent = request.purpose == Purpose::Agent;
    let source = if let InstallSource::Package { package, .. } = &recipe.origin { Some(package.source) } else { None };
    let words: Vec<&str> = recipe.setup.iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric())).collect();
    let needs = [
        (Language::Node, source == Some(Source::Npm) || words.contains(&"npm")),
        (Language::Python, source == Some(Source::Pip) || words.contains(&"pip") || words.contains(&"pip3")),
    ];
    let mut runtime = Provisions::default();
    for (language, _) in needs.into_iter().filter(|(_, is_needed)| *is_needed) {
        let any = Requirement { language: Some(language), constraints: Vec::new() };
        // A tool of npm runs on whichever Node is on `PATH`, and so on an image's own.
        let toolchain = match is_for_image && (is_agent || language != Language::Node) {
            true => toolchains.installed(language, &any, observer).await?,
            false => toolchains.language(language, &any, observer).await?,
        };
        toolchain.add_to(&mut runtime);
        toolchains.open_registries(language, &runtime, observer).await?;
        if language == Language::Node && is_agent {
            // An agent's launcher reads this, so that the Node which a repository pins is not the agent's too.
            runtime
                .variables
                .extend(toolchain.programs().map(|folder| ("RONDO_NODE".to_owned(), format!("{folder}/node"))));
        }
    }
    Ok(runtime)
}

/// Gives the end of a folder's name that stands for the runtime, whose path the install holds.
pub(crate) fn suffix(runtime: &Provisions) -> String {
    if runtime.mounts.is_empty() { String::new() } else { format!("-{}", short_digest(&runtime.path.join(":"))) }
}
