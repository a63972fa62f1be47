//! Finds the records in text that arrives in parts. It does no I/O.

mod lenient;
mod wrapper;

use std::sync::Arc;

use bucketlog_types::{Problem, RecordsBuilder};

use super::{
    ReadOptions,
    fault::{Cause, Fault, TELLING_BYTES, ZERO_RUN},
    kept::Kept,
    lines::TextLines,
    passing::Passing,
    skip::Skip,
    unfinished::Unfinished,
};

/// Files that were joined with `cat` have one at each seam.
pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// How far a builder may be filled.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    pub bytes: usize,
    pub records: u64,
}

impl Capacity {
    pub const ANY: Self = Self {
        bytes: usize::MAX,
        records: u64::MAX,
    };
}

/// Why the parser stopped.
pub(super) enum Stop {
    /// The text holds no further whole record.
    Drained,
    /// The builder has no more capacity.
    Full,
    /// The text that is left begins with a bad record.
    Bad(Fault),
}

/// The bytes that a step used.
pub(super) type Step = Result<usize, Stop>;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Within {
    #[default]
    Nothing,
    ArrayStart,
    ArrayAfterRecord,
    ArrayAfterComma,
    /// Bad text has been passed, which may or may not have taken a comma with it.
    ArrayAfterFault,
    /// An unwound array has ended, and its wrapper has not.
    Wrapper,
}

const STRAY_COMMA: Cause = Cause::Other("a stray comma, with no record before it; remove it");
const TRAILING_COMMA: Cause =
    Cause::Other("JSON allows no trailing comma; remove the one before this ]");
const NO_COMMA: Cause = Cause::Record(Problem::Expected("a comma or ]"));

#[derive(Debug, Default)]
pub(super) struct Parser {
    within: Within,
    indent: usize,
    /// Whether the last `[` is on this line.
    on_bracket_line: bool,
    unfinished: Unfinished,
    lines: Option<TextLines>,
    /// The field to unwind.
    unwind: Option<Arc<str>>,
    /// Inside a wrapper, where the parser will be after it.
    after_wrapper: Option<Within>,
    /// The bad text that it is in.
    passing: Option<(Passing, Cause)>,
    /// The bad line that it has passed, to which the next may belong.
    bad_line: Option<(Skip, Cause)>,
    /// Whether this array has been found to lack a comma, which counts only once.
    lacks_commas: bool,
    kept: Option<Kept>,
    /// Whether the text is a part of an array, and so must end after a comma.
    pub ends_in_array: bool,
    pub invalid_lines: u64,
}

impl Parser {
    pub fn new(options: &ReadOptions) -> Self {
        Self {
            lines: options.text_lines.then(|| TextLines::new(options.is_check)),
            unwind: options.unwind.clone(),
            kept: options.keep_invalid.then(Kept::default),
            ..Self::default()
        }
    }

    /// Has the next text begin a line: after a comma of an array, or outside all brackets.
    pub fn go_on_from(&mut self, is_in_array: bool) {
        self.within = Self::between_records(is_in_array);
    }

    fn between_records(is_in_array: bool) -> Within {
        if is_in_array {
            Within::ArrayAfterComma
        } else {
            Within::Nothing
        }
    }

    /// Moves records from `text` to `out`, and gives the bytes used. The next call's text begins
    /// with the rest. `ended` says that no more will come.
    pub fn advance(
        &mut self,
        text: &[u8],
        ended: bool,
        out: &mut RecordsBuilder,
        capacity: Capacity,
    ) -> (usize, Stop) {
        let mut used = 0;
        while used < text.len() || (ended && self.passing.is_some()) {
            if out.size() >= capacity.bytes || out.count() >= capacity.records {
                return (used, Stop::Full);
            }
            let rest = &text[used..];
            let step = match &mut self.lines {
                _ if self.passing.is_some() => self.pass(rest, ended, out),
                Some(lines) => lines.step(rest, ended, out),
                None => self.step(rest, ended, out),
            };
            match step {
                Ok(len) => used += len,
                Err(stop) => return (used, stop),
            }
        }
        let stop = match self.within {
            Within::Wrapper if ended => bad(Cause::Record(Problem::Incomplete)),
            within if ended && within != Self::between_records(self.ends_in_array) => {
                bad(Cause::UnclosedArray)
            }
            _ => Stop::Drained,
        };
        (used, stop)
    }

    fn step(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        match text[0] {
            b'\n' | b'\r' => {
                (self.indent, self.on_bracket_line) = (0, false);
                self.forget_lead();
            }
            space @ (b' ' | b'\t') => {
                self.indent += 1;
                self.lead_with(space);
            }
            _ => return self.token(text, ended, out),
        }
        Ok(1)
    }

    fn token(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        use Within::*;
        if self.bad_line.is_some() && self.belongs_to_bad_line() {
            return Ok(0);
        }
        self.within = match (self.within, text[0]) {
            (Nothing, b'{') => return self.object(text, ended, out, Nothing),
            (ArrayStart | ArrayAfterComma | ArrayAfterFault, b'{') => {
                return self.element(text, ended, out);
            }
            (ArrayAfterRecord, b'{') if self.lacks_commas => return self.element(text, ended, out),
            (Wrapper, _) => return self.rest_of_wrapper(text, ended),
            (Nothing, b'[') => self.open_array(),
            (ArrayStart | ArrayAfterRecord | ArrayAfterFault, b']') => {
                self.after_wrapper.map_or(Nothing, |_| Wrapper)
            }
            (ArrayAfterRecord | ArrayAfterFault, b',') => ArrayAfterComma,
            (ArrayAfterRecord, _) => return Err(bad(NO_COMMA)),
            (ArrayAfterComma, b']') => return Err(bad(TRAILING_COMMA)),
            (ArrayStart | ArrayAfterComma, b',') => return Err(bad(STRAY_COMMA)),
            (ArrayStart | ArrayAfterComma | ArrayAfterFault, _) => {
                return Err(bad(Cause::Record(Problem::NotAnObject)));
            }
            (Nothing, _) if text.starts_with(BOM) => return Ok(BOM.len()),
            (Nothing, _) if ended || text.len() >= TELLING_BYTES || text.contains(&b'\n') => {
                return Err(Stop::Bad(Fault::of_line(text)));
            }
            (Nothing, _) => return Err(Stop::Drained),
        };
        self.lead_with(text[0]);
        Ok(1)
    }

    fn open_array(&mut self) -> Within {
        (self.on_bracket_line, self.lacks_commas) = (true, false);
        Within::ArrayStart
    }

    fn element(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        let step = self.object(text, ended, out, Within::ArrayAfterRecord);
        // A line such as `[{worker-1}] started` has not shown itself to be an array.
        if let Err(Stop::Bad(fault)) = &step
            && !(self.on_bracket_line && has_no_key(text, fault))
        {
            self.within = Within::ArrayAfterComma;
        }
        step
    }

    /// Takes a record, or begins a wrapper. `after` is where the parser is once that has ended.
    fn object(
        &mut self,
        text: &[u8],
        ended: bool,
        out: &mut RecordsBuilder,
        after: Within,
    ) -> Step {
        let len = if self.unwind.is_some() && self.after_wrapper.is_none() {
            self.start_of_wrapper(text, ended, after)?
        } else {
            let push = || out.push_first(text).map_err(|bad| (bad.problem, bad.at));
            let len = self.once_whole(text, ended, push)?;
            self.within = after;
            len
        };
        self.forget_lead();
        Ok(len)
    }

    /// Gives what `check` makes of `text`, once enough of that has arrived.
    fn once_whole<T>(
        &mut self,
        text: &[u8],
        ended: bool,
        check: impl FnOnce() -> Result<T, (Problem, usize)>,
    ) -> Result<T, Stop> {
        if !ended && !self.unfinished.is_worth_checking(text) {
            return Err(Stop::Drained);
        }
        let outcome = match check() {
            Ok(checked) => Ok(checked),
            Err((Problem::Incomplete, _)) if ended => Err(bad(Cause::Record(Problem::Incomplete))),
            Err((Problem::Incomplete, _)) => {
                self.unfinished.checked(text.len());
                return Err(Stop::Drained);
            }
            // What comes next tells a zero byte from a run of them.
            Err((_, at)) if !ended && ZERO_RUN[1..].starts_with(&text[at..]) => Err(Stop::Drained),
            Err((problem, at)) => Err(Stop::Bad(Fault::in_record(problem, at, text))),
        };
        self.unfinished = Unfinished::default();
        outcome
    }

    fn lead_with(&mut self, byte: u8) {
        self.kept.iter_mut().for_each(|kept| kept.lead_with(byte));
    }

    fn forget_lead(&mut self) {
        self.kept.iter_mut().for_each(Kept::clear);
    }
}

/// Whether the fault is the first thing after the `{` that begins `text`, and on its line.
fn has_no_key(text: &[u8], fault: &Fault) -> bool {
    let between = text.get(1..fault.at);
    between.is_some_and(|between| between.iter().all(|byte| b" \t".contains(byte)))
}

fn bad(cause: Cause) -> Stop {
    Stop::Bad(Fault::at_start(cause))
}
