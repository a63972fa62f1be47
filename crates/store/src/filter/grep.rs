//! Looks for a text in all of a record's strings.

use memchr::memmem::Finder;

use super::json;

#[derive(Debug, Clone)]
pub(super) struct Grep {
    /// In lower case, if case is ignored.
    text: Finder<'static>,
    ignores_case: bool,
}

impl Grep {
    pub fn exact(text: &str) -> Self {
        Self {
            text: Finder::new(text).into_owned(),
            ignores_case: false,
        }
    }

    pub fn ignoring_case(text: &str) -> Self {
        Self {
            text: Finder::new(&in_lower_case(text.as_bytes())).into_owned(),
            ignores_case: true,
        }
    }

    pub fn finds_in(&self, record: &[u8]) -> bool {
        if !self.ignores_case {
            return json::any_string(record, |text| self.text.find(text).is_some());
        }
        let is_in = |text: &[u8]| self.text.find(&in_lower_case(text)).is_some();
        // One look at the whole of a record without escapes rules most out.
        (memchr::memchr(b'\\', record).is_some() || is_in(record))
            && json::any_string(record, is_in)
    }
}

/// Goes letter by letter, so that a part of a text comes out as it does in the whole. For that, the
/// sigma that ends a word becomes the usual one.
fn in_lower_case(text: &[u8]) -> Vec<u8> {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let text = String::from_utf8_lossy(text);
    let letters = text.chars().flat_map(char::to_lowercase);
    String::from_iter(letters.map(|letter| if letter == 'ς' { 'σ' } else { letter })).into_bytes()
}
