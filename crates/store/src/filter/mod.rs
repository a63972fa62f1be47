//! Filters: which records a read gives, by their content.
//!
//! `expression` parses a condition and `condition` judges a record by it, on the record's bytes and
//! without building a tree. `sieve` first rules out the records that cannot match.

mod condition;
mod expression;
mod grep;
mod json;
mod number;
mod sieve;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bucketlog_types::{Error, ErrorKind, Result};
use condition::Condition;
use grep::Grep;
use sieve::Sieve;

/// Conditions on a record's content, all of which must hold. By default there are none.
///
/// Names and strings are compared as text, whatever their escapes.
///
/// ```
/// use bucketlog::Filter;
///
/// let filter = Filter::default().condition("user.id=42")?.grep("timeout")?;
/// assert!(filter.matches(br#"{"user":{"id":4.2e1},"message":"read timeout"}"#));
/// assert!(!filter.matches(br#"{"user":{"id":7},"message":"read timeout"}"#));
/// # Ok::<(), bucketlog::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Filter {
    conditions: Vec<Condition>,
    greps: Vec<Grep>,
    sieve: Option<Sieve>,
}

impl Filter {
    /// The most conditions in a filter, and the most texts to grep for.
    pub const MAX_CONDITIONS: usize = 16;
    /// The longest condition or text, in bytes.
    pub const MAX_CONDITION_BYTES: usize = 1024;

    /// Adds the condition `PATH OP VALUE`, such as `status>=500` or `user.name = "Ada"`.
    ///
    /// - `PATH` names a value as a flattened export does: `user`, `user.name`, `tags.0`.
    /// - `OP` is one of `= != < <= > >=`, or `~` for a string that contains `VALUE`.
    /// - `42` equals that number, however it is written, and the string `"42"`. In double quotes it
    ///   is only the string. `true`, `false` and `null` work likewise. With a number, `<` and its
    ///   kin hold only for numbers, and with text only for strings.
    /// - `!=` holds wherever `=` does not, and so where the field is missing.
    ///
    /// # Errors
    ///
    /// `InvalidInput`, with the [place](crate::Detail::Place) of the mistake, or past a limit.
    pub fn condition(mut self, expression: &str) -> Result<Self> {
        check_limits(self.conditions.len(), expression)?;
        let condition = expression::parse(expression)?;
        self.sift_for(condition.required_text());
        self.conditions.push(condition);
        Ok(self)
    }

    /// Adds that some string value, at any depth, contains `text`. Names are not searched.
    ///
    /// # Errors
    ///
    /// `InvalidInput` past a limit.
    pub fn grep(mut self, text: &str) -> Result<Self> {
        check_limits(self.greps.len(), text)?;
        self.sift_for(Some(text));
        self.greps.push(Grep::exact(text));
        Ok(self)
    }

    /// Like [`grep`](Self::grep), in upper or lower case, in any script.
    ///
    /// # Errors
    ///
    /// `InvalidInput` past a limit.
    pub fn grep_ignoring_case(mut self, text: &str) -> Result<Self> {
        check_limits(self.greps.len(), text)?;
        self.greps.push(Grep::ignoring_case(text));
        Ok(self)
    }

    /// Whether it holds for this record. For text that is no record, the answer means nothing.
    pub fn matches(&self, record: &[u8]) -> bool {
        (self.conditions.iter()).all(|condition| condition.holds_for(record))
            && self.greps.iter().all(|grep| grep.finds_in(record))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.greps.is_empty()
    }

    /// Visits the matches among whole `lines`: the number of each, from 0, and its bytes with their newline.
    pub(crate) fn each_match(&self, lines: &[u8], mut visit: impl FnMut(u64, Range<usize>)) {
        let judge = |number, place: Range<usize>| {
            if self.matches(&lines[place.clone()]) {
                visit(number, place);
            }
        };
        match &self.sieve {
            Some(sieve) => sieve.each_candidate(lines, judge),
            None => sieve::each_line(lines, judge),
        }
    }

    /// Keeps the longest of the texts that a match must hold, which is likely the rarest.
    fn sift_for(&mut self, text: Option<&str>) {
        let longest = self.sieve.as_ref().map_or(0, Sieve::text_bytes);
        if let Some(text) = text.filter(|text| text.len() > longest) {
            self.sieve = Some(Sieve::new(text));
        }
    }
}

fn check_limits(earlier: usize, text: &str) -> Result<()> {
    let message = if earlier >= Filter::MAX_CONDITIONS {
        let limit = Filter::MAX_CONDITIONS;
        format!("a filter takes at most {limit} conditions; give fewer")
    } else if text.len() > Filter::MAX_CONDITION_BYTES {
        let limit = Filter::MAX_CONDITION_BYTES;
        format!("a condition, or a text to grep for, is at most {limit} bytes; shorten it")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidInput, message))
}
