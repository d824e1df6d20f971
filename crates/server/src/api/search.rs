//! What `search` means in a listing: each of its words occurs somewhere, in any letter case.

use muster_model::{api::Problem, limits};

use super::extract::invalid;

/// Jobs, nodes or volunteers that a listing looks at under one hold of the ledger's lock.
pub(super) const STRETCH: usize = 512;

/// The words of a search, in lower case.
pub(super) fn words(search: Option<&str>) -> Result<Vec<String>, Problem> {
    match search.unwrap_or_default() {
        search if search.len() <= limits::LABEL_BYTES => {
            Ok(search.split_whitespace().map(str::to_lowercase).collect())
        }
        _ => Err(invalid(format!("search may have {} bytes at most", limits::LABEL_BYTES))),
    }
}

/// Whether one of [`words`] occurs in any of `texts`.
pub(super) fn is_in(word: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    texts.into_iter().any(|text| text.as_ref().to_lowercase().contains(word))
}
