//! Finds a chart's files in what was downloaded for it.

use aws_lc_rs::digest::{self, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};
use bytes::Bytes;
use md5::{Digest, Md5};

use super::{Chart, ChartSource, archive};
use crate::tree::{self, Found, Reader};
use crate::{Error, MemoryTree, Place, limits};

/// A chart that a `helm` block takes from elsewhere.
pub(crate) struct Remote {
    pub(crate) source: ChartSource,
    pub(crate) at: Place,
    pub(super) subdirectory: String,
    /// The `archive=` parameter, which overrides the file's extension, or empty.
    pub(super) format: String,
    pub(super) checksum: Option<Checksum>,
}

pub(super) struct Checksum {
    hash: fn(&[u8]) -> String,
    expected: String,
}

impl Checksum {
    pub(super) fn parse(text: &str, at: &Place) -> Result<Self, Error> {
        let text = text.to_ascii_lowercase();
        let (name, expected) = text.split_once(':').unwrap_or_default();
        let hash: fn(&[u8]) -> String = match name {
            "md5" => |data| hex::encode(Md5::digest(data)),
            "sha1" => |data| hex::encode(digest::digest(&SHA1_FOR_LEGACY_USE_ONLY, data)),
            "sha256" => |data| hex::encode(digest::digest(&SHA256, data)),
            "sha512" => |data| hex::encode(digest::digest(&SHA512, data)),
            _ => {
                let problem = "checksum must be md5, sha1, sha256 or sha512, a colon, and the hash";
                return Err(at.clone().invalid(problem));
            }
        };
        let expected = expected.to_owned();
        Ok(Self { hash, expected })
    }
}

impl Remote {
    pub(super) fn whole(source: ChartSource, at: Place) -> Self {
        Self {
            source,
            at,
            subdirectory: String::new(),
            format: String::new(),
            checksum: None,
        }
    }

    /// Calls `add` with a reader of the chart, and the directory where its files start.
    pub(crate) fn open(
        &self,
        reader: Reader<'_>,
        chart: &Chart,
        add: impl FnOnce(Reader<'_>, &str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let label = format!("{}: {}", self.at, chart.file_name);
        let unpacked;
        let reader = if matches!(self.source, ChartSource::Git { .. }) {
            reader.of_archive(&*chart.files, &label)
        } else {
            let content = chart.read(reader, &self.at)?;
            if let Some(Checksum { hash, expected }) = &self.checksum
                && let actual = hash(&content)
                && actual != *expected
            {
                let problem =
                    format!("the chart's checksum is {actual}, not the one that is written");
                return Err(self.at.clone().invalid(problem));
            }
            unpacked = chart.unpack(reader, &content, &self.format, &label)?;
            reader.of_archive(&unpacked, &label)
        };
        match reader.find(tree::ROOT, &self.subdirectory)? {
            Found::Directory(root) => add(reader, &root),
            Found::Outside => Err(reader.outside(self.at.clone(), &self.subdirectory)),
            Found::File(_) | Found::Missing => {
                let problem = format!(
                    "the chart's source has no directory {:?}",
                    self.subdirectory
                );
                Err(self.at.clone().invalid(problem))
            }
        }
    }
}

impl Chart {
    /// The file that was downloaded.
    pub(super) fn read(&self, reader: Reader<'_>, at: &Place) -> Result<Bytes, Error> {
        if self.file_name.contains('/') {
            return Err(at.clone().invalid("the chart's file name has a slash"));
        }
        let label = at.to_string();
        let reader = reader.of_archive(&*self.files, &label);
        reader.read(&self.file_name, limits::ARCHIVE)
    }

    pub(super) fn unpack(
        &self,
        reader: Reader<'_>,
        content: &[u8],
        format: &str,
        label: &str,
    ) -> Result<MemoryTree, Error> {
        let unpacked = archive::unpack(content, &self.file_name, format, label, reader.budget)?;
        unpacked.ok_or_else(|| Error::DamagedChart(Place::file(label)))
    }
}
