//! Serialises a filter as one byte string in the file format, which brings its version and
//! checksum along.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_bytes::ByteBuf;

use crate::error::ReadError;
use crate::filter::Filter;
use crate::growing::GrowingFilter;

macro_rules! as_stored_bytes {
    ($filter:ty, $read:expr) => {
        impl Serialize for $filter {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut bytes = Vec::new();
                self.write_to(&mut bytes).map_err(ser::Error::custom)?;
                serializer.serialize_bytes(&bytes)
            }
        }

        impl<'de> Deserialize<'de> for $filter {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                read_whole(&ByteBuf::deserialize(deserializer)?, $read).map_err(de::Error::custom)
            }
        }
    };
}

as_stored_bytes!(Filter, |bytes| {
    let limit = bytes.len() as u64;
    Filter::read_within(bytes, limit)
});
as_stored_bytes!(GrowingFilter, |bytes| GrowingFilter::read_from(bytes));

fn read_whole<F>(
    mut bytes: &[u8],
    read: impl FnOnce(&mut &[u8]) -> Result<F, ReadError>,
) -> Result<F, ReadError> {
    let filter = read(&mut bytes)?;
    if !bytes.is_empty() {
        return Err(ReadError::Damaged("other data follows it"));
    }
    Ok(filter)
}
