//! Holds the installation's certificate authority, under which the gateway answers for registries. Only sandboxes trust
//! it, and its key stays in the data folder.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// The authority's own certificate, as PEM.
    pub(super) certificate: String,
}

/// A certificate for one host, and its private key. Both are DER, and the key is PKCS #8.
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Authority {
    /// Reads the authority from its file, which is made on first use.
    pub(super) fn open(file: &Path) -> Result<Self> {
        if !file.exists() {
            create(file)?;
        }
        let damaged = || format!("{} is damaged; remove it, and Rondo makes a new one", file.display());
        let blocks = pem::parse_many(fs::read(file)?).with_context(damaged)?;
        let [key, certificate] = <[pem::Pem; 2]>::try_from(blocks).ok().with_context(damaged)?;
        let key = KeyPair::try_from(key.contents()).with_context(damaged)?;
        Ok(Self { issuer: Issuer::new(own_parameters(), key), certificate: pem::encode(&certificate) })
    }

    /// Issues a certificate for a host's name or address.
    pub fn issue(&self, host: &str) -> Result<Identity> {
        let mut parameters = CertificateParams::new([host.trim_matches(['[', ']']).to_owned()])?;
        parameters.distinguished_name.push(DnType::CommonName, "Rondo gateway");
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python refuses a certificate that does not name its issuer's key.
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Identity { certificate: parameters.signed_by(&key, &self.issuer)?.der().to_vec(), key: key.serialize_der() })
    }
}

fn own_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "Rondo sandbox authority");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters
}

fn create(file: &Path) -> Result<()> {
    let key = KeyPair::generate()?;
    let certificate = own_parameters().self_signed(&key)?;
    // A temporary file is closed to other users, and keeps that mode under its final name.
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().context("the file lies in no folder")?)?;
    write!(draft, "{}{}", key.serialize_pem(), certificate.pem())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        // If another process was quicker, its authority counts.
        Err(error) if !file.exists() => Err(error.into()),
        _ => Ok(()),
    }
}
