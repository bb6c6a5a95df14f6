//! The formats in which an object can be uploaded.

use crate::string_enum;

string_enum! {
    /// The format of an object's bytes.
    #[schemars(rename = "Packing")]
    pub enum ObjectFormat { Unspecified, Text, Binary, Gzip, Tar, Tgz }
}
