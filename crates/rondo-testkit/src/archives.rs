//! Archives that a test makes in memory.

use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

/// Gives the bytes of a zip file that holds these files.
pub fn zip<Name: ToString>(files: impl IntoIterator<Item = (Name, Vec<u8>)>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_level(Some(1));
    for (name, contents) in files {
        zip.start_file(name.to_string(), options).expect("each file has a name of its own");
        zip.write_all(&contents).expect("a write to memory succeeds");
    }
    zip.finish().expect("a write to memory succeeds").into_inner()
}
