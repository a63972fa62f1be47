//! Finds the records in text that arrives in parts. It does no I/O.

use bucketlog_types::{Problem, RecordsBuilder, limits::MAX_RECORD_BYTES};

use super::{
    fault::{Cause, Fault, TELLING_BYTES},
    skip::Skip,
    unfinished::Unfinished,
};

/// Files that were joined with `cat` have one at each seam.
const BOM: &[u8] = "\u{feff}".as_bytes();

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
type Step = Result<usize, Stop>;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Within {
    #[default]
    Nothing,
    ArrayStart,
    ArrayAfterRecord,
    ArrayAfterComma,
}

#[derive(Debug, Default)]
pub(super) struct Parser {
    within: Within,
    indent: usize,
    /// Whether the last `[` is on this line.
    on_bracket_line: bool,
    unfinished: Unfinished,
    skip: Option<Skip>,
    lines: Option<TextLines>,
    pub skipped_lines: u64,
}

impl Parser {
    pub fn new(text_lines: bool) -> Self {
        Self {
            lines: text_lines.then(TextLines::default),
            ..Self::default()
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
        while used < text.len() {
            if out.size() >= capacity.bytes || out.count() >= capacity.records {
                return (used, Stop::Full);
            }
            let rest = &text[used..];
            let step = match (&mut self.lines, &mut self.skip) {
                (Some(lines), _) => lines.step(rest, ended, out),
                (None, Some(skip)) if skip.in_line() => Ok(skip.pass_line(rest)),
                (None, _) => self.step(rest, ended, out),
            };
            match step {
                Ok(len) => used += len,
                Err(stop) => return (used, stop),
            }
        }
        if ended && self.within != Within::Nothing {
            return (
                used,
                bad("the input ends before the array's ]; is it cut short?"),
            );
        }
        (used, Stop::Drained)
    }

    /// Goes on after the line that the last fault spoiled. Gives `false` inside an array.
    pub fn skip_bad_line(&mut self) -> bool {
        match (&mut self.lines, self.within) {
            (Some(lines), _) => lines.skipping = true,
            // A line such as `[INFO] started` only looked like an array.
            (None, Within::Nothing | Within::ArrayStart) => {
                self.within = Within::Nothing;
                self.skip = Some(Skip::new(self.indent));
            }
            (None, _) => return false,
        }
        self.skipped_lines += 1;
        true
    }

    fn step(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        match text[0] {
            b'\n' | b'\r' => (self.indent, self.on_bracket_line) = (0, false),
            b' ' | b'\t' => self.indent += 1,
            _ => return self.token(text, ended, out),
        }
        Ok(1)
    }

    fn token(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        if let Some(skip) = &mut self.skip {
            if skip.takes_line(self.indent) {
                self.skipped_lines += 1;
                return Ok(0);
            }
            self.skip = None;
        }
        self.within = match (self.within, text[0]) {
            (Within::Nothing, b'{') => return self.record(text, ended, out),
            (Within::ArrayStart | Within::ArrayAfterComma, b'{') => {
                let step = self.record(text, ended, out);
                match &step {
                    Ok(_) => self.within = Within::ArrayAfterRecord,
                    // A line such as `[{worker-1}] started` has not shown itself to be an array.
                    Err(Stop::Bad(fault)) if self.on_bracket_line && has_no_key(text, fault) => {}
                    Err(Stop::Bad(_)) => self.within = Within::ArrayAfterComma,
                    Err(_) => {}
                }
                return step;
            }
            (Within::Nothing, b'[') => {
                self.on_bracket_line = true;
                Within::ArrayStart
            }
            (Within::ArrayStart | Within::ArrayAfterRecord, b']') => Within::Nothing,
            (Within::ArrayAfterRecord, b',') => Within::ArrayAfterComma,
            (Within::ArrayAfterRecord, _) => {
                return Err(spoiled(Problem::Expected("a comma or ]")));
            }
            (Within::ArrayAfterComma, b']') => {
                return Err(bad(
                    "JSON allows no trailing comma; remove the one before this ]",
                ));
            }
            (Within::ArrayStart | Within::ArrayAfterComma, _) => {
                return Err(spoiled(Problem::NotAnObject));
            }
            (Within::Nothing, _) if text.starts_with(BOM) => return Ok(BOM.len()),
            (Within::Nothing, _)
                if ended || text.len() >= TELLING_BYTES || text.contains(&b'\n') =>
            {
                return Err(Stop::Bad(Fault::at_start(Cause::of_line(text))));
            }
            (Within::Nothing, _) => return Err(Stop::Drained),
        };
        Ok(1)
    }

    fn record(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        if !ended && !self.unfinished.is_worth_checking(text) {
            return Err(Stop::Drained);
        }
        let step = match out.push_first(text) {
            Ok(len) => Ok(len),
            Err(bad) if bad.problem != Problem::Incomplete => Err(Stop::Bad(Fault {
                at: bad.at,
                cause: Cause::in_record(bad.problem, text.get(bad.at)),
            })),
            Err(_) if ended => Err(spoiled(Problem::Incomplete)),
            Err(_) => {
                self.unfinished.checked(text.len());
                return Err(Stop::Drained);
            }
        };
        self.unfinished = Unfinished::default();
        step
    }
}

/// Makes a record of each line of plain text.
#[derive(Debug, Default)]
struct TextLines {
    /// How much of the line is known to hold no line end.
    searched: usize,
    skipping: bool,
    record: Vec<u8>,
}

impl TextLines {
    fn step(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        let searched = std::mem::take(&mut self.searched);
        let newline = memchr::memchr(b'\n', &text[searched..]).map(|at| searched + at);
        let used = newline.map_or(text.len(), |at| at + 1);
        if self.skipping {
            self.skipping = newline.is_none();
            return Ok(used);
        }
        let line = &text[..newline.unwrap_or(text.len())];
        if line.len() > MAX_RECORD_BYTES {
            return Err(spoiled(Problem::TooLong));
        }
        if newline.is_none() && !ended {
            self.searched = text.len();
            return Err(Stop::Drained);
        }
        let line = str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)).map_err(|bad| {
            Stop::Bad(Fault {
                at: bad.valid_up_to(),
                cause: Cause::Record(Problem::NotUtf8),
            })
        })?;
        self.record.clear();
        self.record.extend_from_slice(b"{\"line\":");
        serde_json::to_writer(&mut self.record, line).map_err(|_| bad("cannot quote the line"))?;
        self.record.push(b'}');
        out.push_first(&self.record)
            .map_err(|bad| spoiled(bad.problem))?;
        Ok(used)
    }
}

/// Whether the fault is the first thing after the `{` that begins `text`, and on its line.
fn has_no_key(text: &[u8], fault: &Fault) -> bool {
    let between = text.get(1..fault.at);
    between.is_some_and(|between| between.iter().all(|byte| b" \t".contains(byte)))
}

fn spoiled(problem: Problem) -> Stop {
    Stop::Bad(Fault::at_start(Cause::Record(problem)))
}

fn bad(words: &'static str) -> Stop {
    Stop::Bad(Fault::at_start(Cause::Other(words)))
}
