//! Finds values in a record's bytes. A record was checked when it was pushed, so this only skips.
//! On any other text it still ends, and does not panic.

use std::{borrow::Cow, fmt};

use serde::de::{Deserializer as _, Visitor};

/// Whether `fits` holds for a value whose flattened name is `path`.
///
/// A name may itself hold dots, so `a.b` is both the member `a.b` and the member `b` of `a`.
pub(super) fn any_at(json: &[u8], path: &[u8], fits: &impl Fn(&[u8]) -> bool) -> bool {
    let leads_to_fit = |name: &[u8], value: &[u8]| match path.strip_prefix(name) {
        Some([]) => fits(value),
        Some([b'.', rest @ ..]) => any_at(value, rest, fits),
        _ => false,
    };
    let mut scanner = Scanner { json, at: 1 };
    match json.first() {
        Some(b'{') => {
            while let Some(name) = scanner.next_token() {
                let Some(value) = scanner.next_token() else {
                    break;
                };
                if may_begin(name, path)
                    && text_of(name).is_some_and(|name| leads_to_fit(&name, value))
                {
                    return true;
                }
            }
            false
        }
        Some(b'[') => {
            let name = path.split(|byte| *byte == b'.').next().unwrap_or_default();
            let element = index(name)
                .and_then(|index| std::iter::from_fn(|| scanner.next_token()).nth(index));
            element.is_some_and(|element| leads_to_fit(name, element))
        }
        _ => false,
    }
}

/// Rules out most names by their first character, which saves looking for escapes in the others.
fn may_begin(name: &[u8], path: &[u8]) -> bool {
    matches!(name.get(1), Some(b'\\' | b'"')) || name.get(1) == path.first()
}

/// An element's name is its index as a flattened export writes it, so neither `01` nor `+1`.
fn index(name: &[u8]) -> Option<usize> {
    let is_plain = matches!(name, b"0" | [b'1'..=b'9', ..]);
    str::from_utf8(name).ok().filter(|_| is_plain)?.parse().ok()
}

/// Whether `fits` holds for the text of a string, at any depth, that is not a name.
pub(super) fn any_string(json: &[u8], mut fits: impl FnMut(&[u8]) -> bool) -> bool {
    let mut scanner = Scanner { json, at: 0 };
    while let Some(skipped) = scanner.rest().iter().position(|byte| *byte == b'"') {
        let start = scanner.at + skipped;
        scanner.at = start;
        scanner.skip_string();
        let is_name = scanner.rest().trim_ascii_start().starts_with(b":");
        if !is_name && text_of(&json[start..scanner.at]).is_some_and(|text| fits(&text)) {
            return true;
        }
    }
    false
}

/// The text of a value that is a string. It is UTF-8, but for any half of a surrogate pair.
pub(super) fn text_of(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    let [b'"', typed @ .., b'"'] = value else {
        return None;
    };
    if !typed.contains(&b'\\') {
        return Some(typed.into());
    }
    // Asked for a `str`, the parser would refuse the whole string for half a surrogate pair.
    let unescaped = serde_json::Deserializer::from_slice(value).deserialize_bytes(Unescaped);
    unescaped.ok().map(Cow::Owned)
}

struct Unescaped;

impl Visitor<'_> for Unescaped {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, text: &[u8]) -> Result<Vec<u8>, E> {
        Ok(text.to_vec())
    }
}

struct Scanner<'a> {
    json: &'a [u8],
    /// Never past the end.
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.json[self.at..]
    }

    /// The next name or whole value of the object or array that the scanner is in.
    #[inline(always)]
    fn next_token(&mut self) -> Option<&'a [u8]> {
        loop {
            let start = self.at;
            match self.json.get(start)? {
                b'"' => self.skip_string(),
                b',' | b':' | ..=b' ' => {
                    self.at += 1;
                    continue;
                }
                b'{' | b'[' => self.skip_nested(),
                b'}' | b']' => return None,
                _ => {
                    let is_end = |byte: &u8| matches!(byte, b',' | b'}' | b']' | ..=b' ');
                    let rest = self.rest();
                    self.at += rest.iter().position(is_end).unwrap_or(rest.len());
                }
            }
            return Some(&self.json[start..self.at]);
        }
    }

    fn skip_nested(&mut self) {
        let mut depth = 0_usize;
        while let Some(byte) = self.json.get(self.at) {
            match byte {
                b'"' => {
                    self.skip_string();
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return;
            }
        }
    }

    #[inline(always)]
    fn skip_string(&mut self) {
        self.at += 1;
        loop {
            self.at += plain_bytes(self.rest());
            let is_escape = self.json.get(self.at) == Some(&b'\\');
            self.at = self.json.len().min(self.at + 1 + usize::from(is_escape));
            if !is_escape {
                return;
            }
        }
    }
}

/// How many bytes come before the first quote or backslash. Most strings are too short to be worth
/// a call of `memchr`, so their first bytes are tried here, a word at a time.
#[inline(always)]
fn plain_bytes(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let mut passed = 0;
    for word in text.as_chunks().0.iter().take(4) {
        // The lowest top bit that is left marks the first byte that is either of the two.
        let zeros = [b'"', b'\\'].map(|stop| u64::from_le_bytes(*word) ^ (ONES * u64::from(stop)));
        let [quotes, backslashes] = zeros.map(|word| word.wrapping_sub(ONES) & !word & (ONES << 7));
        if quotes | backslashes != 0 {
            return passed + (quotes | backslashes).trailing_zeros() as usize / 8;
        }
        passed += 8;
    }
    memchr::memchr2(b'"', b'\\', &text[passed..]).map_or(text.len(), |at| passed + at)
}
