//! The ways past bad text, which may arrive in parts.

use super::{element::Element, kept::Kept, skip::Skip};

#[derive(Debug)]
pub(super) enum Passing {
    /// So many bytes, all of which have arrived.
    Bytes(usize),
    /// So many bytes, and the zero bytes after them. Those are no text, and are never kept.
    Zeros(usize),
    /// The rest of a line of JSON.
    Line(Skip),
    /// The rest of a line of plain text, with its end.
    TextLine,
    Element(Element),
}

impl Passing {
    /// Gives the length of what `text` holds of the bad text, and whether that is its end.
    pub fn pass(&mut self, text: &[u8], kept: Option<&mut Kept>) -> (usize, bool) {
        let mut zeros = 0;
        let (len, is_end) = match self {
            Self::Bytes(len) => (*len, true),
            Self::Zeros(before) => {
                let before = std::mem::take(before);
                zeros = text[before..].iter().take_while(|byte| **byte == 0).count();
                (before, before + zeros < text.len())
            }
            Self::Line(skip) => (skip.pass_line(text), !skip.in_line()),
            Self::TextLine => {
                memchr::memchr(b'\n', text).map_or((text.len(), false), |at| (at + 1, true))
            }
            Self::Element(element) => element.pass(text),
        };
        if let Some(kept) = kept {
            kept.add(&text[..len]);
        }
        (len + zeros, is_end)
    }
}
