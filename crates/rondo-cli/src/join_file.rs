//! The file that the first server writes, and with which other servers and workers join its cluster.

use std::{fs, path::Path};

use anyhow::Result;
use hex::FromHex;
use rondo_app::DataFolder;
use rondo_core::{problem::Problem, text};
use serde::{Deserialize, Serialize};

use crate::private_file::write_private;

/// The file's name in the first server's data folder.
pub(crate) const NAME: &str = "join.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct JoinFile {
    #[serde(flatten)]
    addresses: Addresses,
    /// The key in `secrets.key`. It is decoded here, so that a damaged one is never written to a data folder.
    #[serde(with = "hex")]
    secrets_key: [u8; 32],
}

/// The values of the flags of the same names.
#[derive(Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub(crate) database: String,
    pub(crate) blobs: Option<String>,
    pub(crate) temporal: String,
    pub(crate) namespace: String,
}

impl JoinFile {
    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        let unusable = |cause: String| {
            let remedy = format!("give --join a whole copy of {NAME} from the first server's data folder");
            Problem::new(format!("cannot join with {}: {cause}", path.display()), remedy)
        };
        let bytes = fs::read(path).map_err(|error| unusable(error.to_string()))?;
        let text = text::decode(&bytes).map_err(|problem| unusable(problem.message))?;
        // The parser's own message may quote the file, and with it a secret.
        serde_json::from_str(&text)
            .map_err(|error| unusable(format!("it is not such a file, by line {}", error.line())))
    }

    pub(crate) fn write(addresses: Addresses, data: &DataFolder) -> Result<()> {
        let secrets_key = FromHex::from_hex(fs::read_to_string(data.secrets_key())?.trim())?;
        write_private(&data.0.join(NAME), &serde_json::to_string_pretty(&Self { addresses, secrets_key })?)
    }

    /// Writes the key into a data folder that has none. One that has another key is refused when it joins.
    pub(crate) fn install_key(self, data: &Path) -> Result<Addresses> {
        let key = DataFolder::create(data)?.secrets_key();
        if !key.exists() {
            write_private(&key, &hex::encode(self.secrets_key))?;
        }
        Ok(self.addresses)
    }
}
