//! `rondo objects`: uploaded files, whose bytes travel on signed URLs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use reqwest::Method;
use rondo_compat::runloop::objects::{Download, New as NewObject, View as Object};
use rondo_core::{catalog::registry::ObjectFormat, problem::Problem, text::in_url};

use crate::commands::remote::{
    client::{Answer, Client, send},
    print::{self, Printer, columns},
};

/// The format that each ending of a file's name stands for. The first that matches counts.
const FORMATS: [(&str, ObjectFormat); 4] = [
    (".tar", ObjectFormat::Tar),
    (".tgz", ObjectFormat::Tgz),
    (".tar.gz", ObjectFormat::Tgz),
    (".gz", ObjectFormat::Gzip),
];

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the objects
    Ls,
    /// Upload a file. Its ending tells whether it is an archive
    Upload {
        /// The file to upload
        file: PathBuf,
    },
    /// Print an object's bytes
    Download {
        /// The object's id, as `rondo objects ls` shows it
        id: String,
    },
    /// Delete an object
    Rm {
        /// The object's id, as `rondo objects ls` shows it
        id: String,
    },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Ls => print.table(
            &client.all("objects").await?,
            columns!(object: Object => name, content_type, size_bytes, state, id),
        ),
        Command::Upload { file } => {
            print.row(&upload(client, &file).await?, columns!(object: Object => name, content_type, size_bytes, id))
        }
        Command::Download { id } => {
            let Download { download_url } = client.get(&format!("/objects/{}/download", in_url(&id))).await?.read()?;
            print::body(send(client.signed(Method::GET, &download_url)).await?).await
        }
        Command::Rm { id } => {
            let deleted = client.call_bare(Method::POST, &format!("/objects/{}/delete", in_url(&id))).await?;
            print.row(&deleted, columns!(object: Object => name, state, id))
        }
    }
}

/// Makes an object, sends the file's bytes, and completes it.
pub(super) async fn upload(client: &Client, path: &Path) -> Result<Answer<Object>> {
    let file = tokio::fs::File::open(path).await.map_err(|error| {
        Problem::new(format!("cannot read {}: {error}", path.display()), "give the path of a file that you may read")
    })?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_ending = |ending: &str| name.to_lowercase().ends_with(ending);
    if file.metadata().await?.is_dir() || has_ending(".zip") {
        bail!(Problem::new(
            format!("{} is a folder or a zip file", path.display()),
            "pack the files with `tar -czf FILE.tgz -C FOLDER .`"
        ));
    }
    let format = FORMATS.into_iter().find(|(ending, _)| has_ending(ending)).map(|(_, format)| format);
    let content_type = format.unwrap_or(ObjectFormat::Binary);
    let new = NewObject { name: name.into_owned(), content_type, metadata: None, ttl_ms: None, is_public: None };
    let Object { id, upload_url, .. } = client.call(Method::POST, "/objects", &new).await?.read()?;
    let upload_url = upload_url.context("the server's answer has no `upload_url`")?;
    send(client.signed(Method::PUT, &upload_url).body(file)).await?;
    client.call_bare(Method::POST, &format!("/objects/{id}/complete")).await
}
