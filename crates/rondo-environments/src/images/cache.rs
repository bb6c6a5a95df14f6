//! Turns an image's name into an unpacked folder, through the sandboxes that pull it.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use oci_client::Reference;
use rondo_core::{
    catalog::resources::RegistryAccess,
    definition::{HostRule, Network},
    problem::Problem,
    run::{event::Event, provisions::PulledImage},
};
use rondo_sandbox::{PROGRAM, resolve_within};

use super::{
    logins,
    pull::{COMMAND, INTO, LOGIN, ROOT, VARIABLES},
};
use crate::installs::{Answer, Draft, Installs, Observer, Reach, short_digest};

/// How long a tag is taken to stand for the same digest, before its registry is asked again.
const TAG_KEPT_FOR: Duration = Duration::from_hours(1);
/// The variables by which an image sends installs into its own folders, which are read-only in a sandbox.
const NOT_KEPT: [&str; 6] = ["CARGO_HOME", "GOPATH", "GEM_HOME", "BUNDLE_APP_CONFIG", "NPM_CONFIG_PREFIX", "PNPM_HOME"];

#[derive(Clone)]
pub struct Images(pub Installs);

/// What a run may use to pull an image.
pub struct ImageAccess {
    pub registries: RegistryAccess,
    /// Whether the operator named the image, which may then be at a private address.
    pub is_operators: bool,
}

/// One image, as one run may pull it.
struct Pull<'a> {
    installs: &'a Installs,
    image: Reference,
    login: Option<String>,
    is_operators: bool,
    /// The start of its folder's name. What a login or a private address gave is only for runs that have the same.
    family: String,
    observer: Observer<'a>,
}

impl Images {
    pub async fn ensure(&self, name: &str, access: &ImageAccess, observer: Observer<'_>) -> Result<PulledImage> {
        let invalid = |error| {
            Problem::new(format!("`{name}` is not the name of an image: {error}"), "write it like node:24-bookworm")
        };
        let image: Reference = name.parse().map_err(invalid)?;
        let login = logins::find(&image, &access.registries);
        let is_operators = access.is_operators;
        let family = short_digest(&format!("{} {} {login:?} {is_operators}", image.registry(), image.repository()));
        let pull = Pull { installs: &self.0, image, login, is_operators, family, observer };

        let digest = pull.digest().await?;
        let pinned = format!("{}@{digest}", name.split('@').next().unwrap_or(name));
        let folder = pull.unpacked(&pinned, &format!("{}-{}", pull.family, short_digest(&digest))).await?;
        let root = folder.join(ROOT);
        let has_no_shell =
            || Problem::new(format!("the image {name} has no /bin/sh"), "use one with a shell, as CI would need");
        ensure!(resolve_within(&root, "/bin/sh".as_ref()).is_ok_and(|shell| shell.is_file()), has_no_shell());
        let variables: Vec<String> = serde_json::from_slice(&fs::read(folder.join(VARIABLES))?)?;
        let variables = variables.iter().filter_map(|variable| variable.split_once('='));
        let kept = variables.filter(|(name, _)| !NOT_KEPT.contains(name));
        Ok(PulledImage { pinned, root, variables: kept.map(|(name, value)| (name.into(), value.into())).collect() })
    }
}

impl Pull<'_> {
    async fn digest(&self) -> Result<String> {
        if let Some(digest) = self.image.digest() {
            return Ok(digest.to_owned());
        }
        let question = format!("digest of {} for {}", self.image, self.family);
        let ask = self.installs.in_draft(&self.family, self.observer, |draft| async move {
            self.observer.step(&format!("Looking up the image {}", self.image));
            Ok(self.run(&draft, "resolve", &self.image.whole()).await?.trim().to_owned())
        });
        match self.installs.answer(&question, TAG_KEPT_FOR, ask).await? {
            Answer::Current(digest) => Ok(digest),
            Answer::Outdated(digest) => {
                let notice = "the image could not be looked up, so the run has the one that its tag last stood for";
                (self.observer.on_event)(Event::notice(notice));
                Ok(digest)
            }
        }
    }

    async fn unpacked(&self, pinned: &str, name: &str) -> Result<PathBuf> {
        let make = |draft| async move {
            self.observer.step(&format!("Pulling the image {pinned}"));
            self.run(&draft, "unpack", pinned).await.map(drop)
        };
        self.installs.ensure(&self.family, name, self.observer, make).await
    }

    async fn run(&self, draft: &Draft<'_>, task: &str, image: &str) -> Result<String> {
        let spec =
            draft.spec(&[PROGRAM, COMMAND, task, image], INTO).env(LOGIN, self.login.clone().unwrap_or_default());
        // A registry hands out its tokens and its layers from other hosts, which only have to be public.
        let registry: HostRule = self.image.resolve_registry().parse()?;
        // A closed port of the loopback is never asked for at the gateway, so no refusal would name it.
        let is_closed = |(host, port)| !self.is_operators && !self.installs.gateway.allows_private(host, port);
        let closed = registry.loopback().is_some_and(is_closed).then(|| self.image.registry().to_owned());
        let network = Network { full: true, registries: false, hosts: vec![registry] };
        let reach = Reach { network, is_operators: self.is_operators, registries: RegistryAccess::default() };
        Ok(draft.run(spec, reach, None).await?.map_err(|failure| {
            let remedy = match failure.refused_host.or(closed) {
                Some(host) => format!("{host} is a private address, which the operator can allow with --allow-host"),
                None => {
                    "check its name and tag; if it is private, give its registry a login in `environment.registries`"
                        .into()
                }
            };
            let cause = failure.output.lines().last().unwrap_or_default().trim();
            Problem::new(format!("the image {} cannot be pulled ({}): {cause}", self.image, failure.ending), remedy)
        })?)
    }
}
