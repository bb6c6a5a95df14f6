//! Reads the file that a command is given, or stdin.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::Result;
use rondo_core::{definition::LARGEST_FILE, problem::Problem};

/// Reads a file, or stdin for `-`. It stops one byte past the size limit, so that the parser refuses the bytes.
pub(super) fn read_input(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let result = match path == Path::new("-") {
        true => io::stdin().take(LARGEST_FILE + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)),
    };
    result.map_err(|error| {
        let remedy = "give the path of a file that you may read, or `-` for stdin";
        Problem::new(format!("cannot read {}: {error}", path.display()), remedy)
    })?;
    Ok(bytes)
}
