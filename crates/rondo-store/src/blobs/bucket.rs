//! An S3-compatible bucket, or a folder in one.

use std::{path::Path, sync::Arc};

use futures_util::TryStreamExt;
use object_store::{
    Error::NotFound, GetOptions, GetRange, ObjectStore, ObjectStoreExt, buffered::BufWriter, path::Path as Key,
};
use tokio::io::AsyncWriteExt;
use tokio_util::io::StreamReader;

use super::blob::Blob;
use crate::Result;

#[derive(Clone, Debug)]
pub struct Bucket(Arc<dyn ObjectStore>);

impl Bucket {
    /// Takes `s3://BUCKET/FOLDER`. The endpoint, region and credentials come from the usual `AWS_` variables.
    #[cfg(feature = "network")]
    pub async fn connect(url: &url::Url) -> Result<Self> {
        use object_store::{RetryConfig, aws::AmazonS3Builder, prefix::PrefixStore};
        use rondo_core::{problem::Problem, text};

        let open = |retry| {
            let bucket = AmazonS3Builder::from_env().with_bucket_name(url.host_str().unwrap_or_default());
            let bucket = bucket.with_retry(retry).build()?;
            Result::Ok(Self(Arc::new(PrefixStore::new(bucket, Key::from_url_path(url.path())?))))
        };
        let tried =
            async { open(RetryConfig { max_retries: 2, ..RetryConfig::default() })?.list("installations").await };
        tried.await.map_err(|error| {
            let remedy = "check that it exists, and AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and \
                          AWS_SECRET_ACCESS_KEY; an endpoint with no TLS needs AWS_ALLOW_HTTP=true";
            let error = anyhow::Error::from(error);
            let cause = text::one_line(&format!("{error} ({})", error.root_cause()), 600);
            Problem::new(format!("cannot use the bucket {url}: {cause}"), remedy)
        })?;
        open(RetryConfig::default())
    }

    pub(super) async fn upload(&self, key: &str, file: &Path) -> Result<()> {
        let mut writer = BufWriter::new(self.0.clone(), Key::parse(key)?).with_max_concurrency(2);
        if let Err(error) = tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut writer).await {
            let _ = writer.abort().await;
            return Err(error.into());
        }
        Ok(writer.shutdown().await?)
    }

    pub(super) async fn open(&self, key: &str, offset: u64) -> Result<Option<Blob>> {
        let key = Key::parse(key)?;
        let opened = async {
            // A range that begins at the end is an error.
            if offset > 0 && self.0.head(&key).await?.size <= offset {
                return Ok(Blob { bytes: 0, reader: Box::pin(tokio::io::empty()) });
            }
            let options = GetOptions::new().with_range((offset > 0).then_some(GetRange::Offset(offset)));
            let found = self.0.get_opts(&key, options).await?;
            Ok(Blob { bytes: found.meta.size - offset, reader: Box::pin(StreamReader::new(found.into_stream())) })
        };
        match opened.await {
            Err(NotFound { .. }) => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }

    pub(super) async fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.0.list(Some(&Key::parse(folder)?)).map_ok(|found| found.location.into()).try_collect().await?)
    }

    pub(super) async fn remove(&self, key: &str) -> Result<()> {
        match self.0.delete(&Key::parse(key)?).await {
            Err(NotFound { .. }) => Ok(()),
            removed => Ok(removed?),
        }
    }
}
