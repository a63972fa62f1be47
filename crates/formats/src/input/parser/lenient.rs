//! Going on after a fault: how much text it has spoiled, and where the parser is after that.

use bucketlog_types::{Problem, RecordsBuilder};

use super::{
    Cause, Fault, Kept, NO_COMMA, Parser, Passing, STRAY_COMMA, Skip, Step, TRAILING_COMMA, Within,
    bad,
};
use crate::input::element::Element;

impl Parser {
    /// Goes on past `fault`, which is in what `text` begins with. Gives `false` if good records could
    /// be lost with it.
    pub fn go_past(&mut self, fault: &Fault, text: &[u8]) -> bool {
        if self.passing.is_some() {
            return false;
        }
        let passing = if let Some(lines) = &mut self.lines {
            // A line that is counted already may turn out to be too long as well.
            self.invalid_lines -= u64::from(std::mem::take(&mut lines.is_lossy));
            match fault.cause {
                Cause::ZeroRun => Some(Passing::Zeros(0)),
                Cause::Record(Problem::NotUtf8) | Cause::Compressed(_) if self.kept.is_some() => {
                    lines.is_lossy = true;
                    None
                }
                _ => Some(Passing::TextLine),
            }
        } else if self.is_in_array(text) {
            let Some(passing) = self.way_within_array(fault, text) else {
                return false;
            };
            self.forget_lead();
            Some(passing)
        } else {
            self.leave_all_brackets();
            Some(match (&fault.cause, text) {
                (Cause::ZeroRun, _) => Passing::Zeros(fault.at),
                (_, [0, ..]) => Passing::Zeros(0),
                // Other wrappers may follow on its line.
                (Cause::NoArray(_), [b'{', ..]) => Passing::Element(self.bad_element()),
                _ => Passing::Line(Skip::new(self.indent)),
            })
        };
        self.passing = passing.map(|passing| (passing, fault.cause.clone()));
        self.invalid_lines += 1;
        true
    }

    /// A line such as `[INFO] started` only looked like an array.
    fn is_in_array(&self, text: &[u8]) -> bool {
        match self.within {
            Within::Nothing => false,
            Within::Wrapper => self.after_wrapper != Some(Within::Nothing),
            Within::ArrayStart => self.after_wrapper.is_some() || text.starts_with(b","),
            _ => true,
        }
    }

    fn way_within_array(&mut self, fault: &Fault, text: &[u8]) -> Option<Passing> {
        if let Cause::UnclosedArray | Cause::Record(Problem::Incomplete) = fault.cause {
            return Some(self.way_past_cut(text));
        }
        let is_skippable = match (&fault.cause, text) {
            _ if self.within == Within::Wrapper => false,
            (Cause::NoArray(_), _) => true,
            (_, text) => !matches!(text, [b'{' | b'[', ..]),
        };
        let lacks_comma = fault.cause == NO_COMMA && fault.at == 0;
        let passing = match text {
            [0, ..] => Passing::Zeros(0),
            _ if fault.cause == STRAY_COMMA => Passing::Bytes(1),
            _ if fault.cause == TRAILING_COMMA => Passing::Bytes(0),
            // A writer that was killed has begun its array anew.
            [b'[', ..] if lacks_comma => Passing::Bytes(1),
            [b'{', ..] if lacks_comma => {
                self.lacks_commas = true;
                Passing::Bytes(0)
            }
            _ if is_skippable || self.kept.is_some() => Passing::Element(self.bad_element()),
            _ => return None,
        };
        if self.within == Within::Wrapper {
            self.after_wrapper = None;
        }
        self.within = Within::ArrayAfterFault;
        Some(passing)
    }

    /// `text` is the rest of the input. If the writer was started again, its second array may read
    /// as a value inside the element that was cut.
    fn way_past_cut(&mut self, text: &[u8]) -> Passing {
        let mut element = self.bad_element();
        match element.pass(text) {
            (len, true) if self.within != Within::Wrapper && element.next_indent.is_some() => {
                self.within = Within::ArrayAfterFault;
                self.note_next_line(&element);
                Passing::Bytes(len)
            }
            _ => {
                self.leave_all_brackets();
                Passing::Bytes(text.len())
            }
        }
    }

    fn bad_element(&self) -> Element {
        Element::new(self.indent, !self.on_bracket_line)
    }

    /// Passes what `text` holds of the bad text.
    pub(super) fn pass(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        let Some((passing, cause)) = &mut self.passing else {
            return Ok(0);
        };
        if matches!(passing, Passing::Element(element) if element.in_doubt)
            && self.within != Within::Nothing
            && self.kept.as_ref().is_none_or(Kept::is_full)
        {
            return Err(bad(cause.clone()));
        }
        let (len, is_end) = passing.pass(text, self.kept.as_mut());
        let is_over = is_end || (ended && text.is_empty());
        if let Some((passing, cause)) = self.passing.take_if(|_| is_over) {
            if let Some(kept) = &mut self.kept {
                kept.finish(&cause, out);
            }
            match passing {
                Passing::Line(skip) => self.bad_line = Some((skip, cause)),
                Passing::Element(_) if !is_end => self.leave_all_brackets(),
                Passing::Element(element) => self.note_next_line(&element),
                _ => {}
            }
        }
        Ok(len)
    }

    fn note_next_line(&mut self, element: &Element) {
        if let Some(indent) = element.next_indent {
            self.indent = indent;
            // An array on one line, among other lines, has ended with that line.
            if std::mem::take(&mut self.on_bracket_line) {
                self.leave_all_brackets();
            }
        }
    }

    /// Takes on the line that begins here if it belongs to the bad one before it.
    pub(super) fn belongs_to_bad_line(&mut self) -> bool {
        let Some((mut skip, cause)) = self.bad_line.take() else {
            return false;
        };
        let belongs = skip.takes_line(self.indent);
        if belongs {
            self.passing = Some((Passing::Line(skip), cause));
            self.invalid_lines += 1;
        }
        belongs
    }

    fn leave_all_brackets(&mut self) {
        (self.within, self.after_wrapper) = (Within::Nothing, None);
    }
}
