//! Pictures, documents and sound: inline, stored at the provider, or behind a URL.

use super::{Scan, word};
use crate::json::{Field, Keys, Reader, Result, Text};

pub(super) enum Media {
    /// Billed by its pixels, up to a limit.
    InlineImage {
        bytes: u64,
    },
    Other,
}

impl<'a> Scan<'a> {
    /// Reads a value that says where some media is, as a string or as an object.
    pub(super) fn media(&mut self, reader: &mut Reader<'a>, field: Field) -> Result<Media> {
        static KEYS: Keys = Keys::new(&["content", "data", "file_data", "file_id", "file_url", "type", "url"]);
        if reader.peek() == b'"' {
            return Ok(self.locate(reader.text()?, field.name));
        }
        let (mut kind, mut data, mut media, mut places) = ("".into(), None, Media::Other, 0);
        reader.fields(field, &KEYS, |reader, field| {
            match field.name {
                "type" => kind = word(reader, field)?,
                "content" => {
                    self.blocks(reader, field)?;
                }
                "data" => data = Some(reader.string(field)?),
                name => {
                    places += 1;
                    media = self.locate(reader.string(field)?, name);
                }
            }
            Ok(())
        })?;
        if places == 0 && field.name == "source" && matches!(&*kind, "text" | "content") {
            return Ok(Media::Other);
        }
        if let Some(data) = data {
            places += 1;
            media = self.locate(data, if kind == "url" { "url" } else { "data" });
        }
        self.found.media_input = true;
        self.found.unbounded |= places != 1;
        Ok(media)
    }

    /// Compatible servers take a URL in fields meant for base64 or an id, and neither of those has a colon.
    pub(super) fn locate(&mut self, place: Text<'a>, field: &str) -> Media {
        self.found.media_input = true;
        let place = place.decode();
        let payload = match place.strip_prefix("data:") {
            Some(rest) => rest
                .strip_prefix("image/")
                .and_then(|rest| rest.split_once(','))
                .and_then(|(kind, data)| kind.ends_with(";base64").then_some(data)),
            None if field.ends_with("url") || memchr::memchr(b':', place.as_bytes()).is_some() => {
                self.found.add_url(&place);
                None
            }
            None => (field == "data").then_some(&*place),
        };
        if payload.is_some_and(is_base64_image) {
            return Media::InlineImage { bytes: place.len() as u64 };
        }
        self.found.unbounded = true;
        Media::Other
    }
}

/// Goes by the first bytes of PNG, JPEG, GIF and WebP, since a provider may not believe the declared type either.
pub(super) fn is_base64_image(data: &str) -> bool {
    let webp = data.starts_with("UklGR") && data.get(12..16) == Some("RUJQ");
    webp || ["iVBORw0KGg", "/9j/", "_9j_", "R0lGOD"].iter().any(|start| data.starts_with(start))
}
