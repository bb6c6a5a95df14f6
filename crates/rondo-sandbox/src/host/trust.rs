//! Makes a sandbox's tools trust what the host's tools do, and the installation's own authority as well.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::{env::Env, etc::File, toolchains::children};

/// The file with every trusted certificate.
pub(super) const BUNDLE: &str = "/etc/ssl/rondo/bundle.pem";
/// The same certificates, in the form that Java reads.
pub(super) const JAVA_BUNDLE: &str = "/etc/ssl/rondo/bundle.jks";
/// Node has the public authorities built in, and starts faster if it is not given them again.
const ADDED: &str = "/etc/ssl/rondo/added.pem";

/// Most tools read only a variable of their own.
#[rustfmt::skip]
const BUNDLE_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "PIP_CERT",
    "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY",
];
const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";
const FOLDER_VARIABLE: &str = "SSL_CERT_DIR";

/// The places where distributions keep their bundle.
#[rustfmt::skip]
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
];

pub(super) struct Trust {
    /// The certificates that the host's variables and settings name, as PEM.
    pub(super) named: String,
    /// The host's folder of certificates, which a sandbox sees under the same name.
    pub(super) folder: Option<PathBuf>,
    system: String,
}

impl Trust {
    /// `in_settings` are the files of certificates that the package managers' settings name. `workspace` is the path at
    /// which a sandbox sees its workspace.
    pub(super) fn discover(env: &Env, in_settings: &[PathBuf], workspace: &Path) -> Self {
        let mut folder = env.get(FOLDER_VARIABLE).map(PathBuf::from).filter(|folder| folder.is_absolute());
        // A folder cannot be mounted in the workspace, so its certificates go into the bundle instead.
        let in_workspace = folder.take_if(|folder| folder.starts_with(workspace));
        let in_folder: Vec<PathBuf> = in_workspace.into_iter().flat_map(children).collect();
        let in_variables = BUNDLE_VARIABLES.iter().chain([&NODE_VARIABLE]).filter_map(|name| env.get(*name));
        let named: BTreeSet<&Path> =
            in_variables.map(Path::new).chain(in_settings.iter().chain(&in_folder).map(PathBuf::as_path)).collect();
        let system = SYSTEM_BUNDLES.map(Path::new).into_iter().find(|file| file.exists());
        let system = system.filter(|file| !named.contains(file) && !env.contains_key("SSL_CERT_FILE"));
        Self {
            named: named.into_iter().filter(|file| file.is_absolute()).map(certificates_in).collect(),
            folder,
            system: system.map(certificates_in).unwrap_or_default(),
        }
    }

    pub(super) fn files(&self, authority: &str) -> Vec<File> {
        let added = format!("{}{authority}", self.named);
        vec![(BUNDLE, format!("{}{added}", self.system)), (ADDED, added)]
    }

    pub(super) fn env(&self) -> Vec<(String, String)> {
        let files = BUNDLE_VARIABLES.map(|name| (name, BUNDLE)).into_iter().chain([(NODE_VARIABLE, ADDED)]);
        let folder = self.folder.iter().map(|folder| (FOLDER_VARIABLE.to_owned(), folder.display().to_string()));
        files.map(|(name, file)| (name.to_owned(), file.to_owned())).chain(folder).collect()
    }
}

/// Gives the host's own variables that name certificates, for the tools that Rondo starts on the host.
pub(super) fn host_variables(env: &Env) -> Vec<(String, String)> {
    let own_or_general = |name: &&str| Some((name.to_string(), env.get(*name).or(env.get("SSL_CERT_FILE"))?.clone()));
    BUNDLE_VARIABLES.iter().chain([&NODE_VARIABLE]).filter_map(own_or_general).collect()
}

/// Gives the certificates of a PEM file, and nothing else that it holds, such as a private key.
fn certificates_in(file: &Path) -> String {
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let blocks = text.split_inclusive(END).filter(|block| block.ends_with(END));
    blocks.filter_map(|block| Some(format!("{}\n", &block[block.rfind("-----BEGIN CERTIFICATE-----")?..]))).collect()
}

/// Turns PEM certificates into a Java key store. It ends in no checksum, which Java only reads when given a password.
pub(super) fn java_store(bundle: &[u8]) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let certificates = pem::parse_many(bundle).unwrap_or_default();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (alias, certificate) in certificates.iter().map(pem::Pem::contents).enumerate() {
        let created_at = 0_u64;
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&alias.to_string()));
        store.extend(created_at.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate);
    }
    store
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_of_certificates_in_the_workspace_is_trusted_without_a_mount() {
        let folder = tempfile::tempdir().unwrap();
        let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        fs::write(folder.path().join("company.pem"), certificate).unwrap();
        let env = Env::from([(FOLDER_VARIABLE.into(), folder.path().display().to_string())]);

        let inside = Trust::discover(&env, &[], folder.path().parent().unwrap());
        assert_eq!((inside.folder, inside.named.as_str()), (None, certificate));
        let outside = Trust::discover(&env, &[], &folder.path().join("work"));
        assert_eq!((outside.folder.as_deref(), outside.named.as_str()), (Some(folder.path()), ""));
    }
}
