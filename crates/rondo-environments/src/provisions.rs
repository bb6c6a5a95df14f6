//! Adds a run's image, toolchains and services to a sandbox.

use rondo_core::run::provisions::Provisions;
use rondo_sandbox::{Image, Spec};

/// Gives the sandbox the image and the toolchains. Its own folders stay first on `PATH`.
pub fn provide(mut spec: Spec, provisions: &Provisions) -> Spec {
    spec.image =
        provisions.image.as_ref().map(|image| Image { root: image.root.clone(), env: image.variables.clone() });
    spec.path.extend(provisions.path.iter().cloned());
    spec.fallback_path.extend(provisions.fallback_path.iter().cloned());
    spec.env.extend(provisions.variables.iter().cloned());
    provisions.mounts.iter().fold(spec, |spec, (folder, path)| spec.read_only(folder, path))
}

/// Gives the sandbox the Node or Python that an agent or a tool runs on. The repository's own comes first on `PATH`.
pub fn provide_runtime(mut spec: Spec, runtime: &Provisions) -> Spec {
    spec.fallback_path.extend(runtime.path.iter().cloned());
    spec.env.extend(runtime.variables.iter().cloned());
    runtime.mounts.iter().fold(spec, |spec, (folder, path)| spec.read_only(folder, path))
}
