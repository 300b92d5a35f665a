//! A Bundle's resources: which files it takes, and how they are stored.

mod encode;
mod gather;
mod ignore;
mod settings_files;

use std::collections::BTreeMap;

use bytes::Bytes;

pub(crate) use self::encode::{contents, encode};
pub(crate) use self::gather::Gatherer;

/// Contents, by name in the Bundle.
pub(crate) type Files = BTreeMap<String, Bytes>;
