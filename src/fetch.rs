//! Tollgate's own downloads.

pub(crate) fn fetch(_url: &str) -> Result<Vec<u8>, String> {
    Err("this build has no downloader".to_owned())
}
