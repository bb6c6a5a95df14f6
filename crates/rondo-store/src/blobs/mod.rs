//! The bytes of artifacts, objects, skills and checkpoints, each under a key such as `artifacts/RUN/NAME`.

mod blob;
mod bucket;
mod files;

pub use self::{
    blob::Blob,
    bucket::Bucket,
    files::{Blobs, DRAFT, LocalCopy},
};
