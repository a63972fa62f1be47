//! Passes over a bad line, and over the indented lines that belong to it.
//!
//! Without the second part, objects nested in a bad pretty-printed record would pass for records.

#[derive(Debug)]
pub(super) struct Skip {
    /// How far the bad line is indented.
    indent: usize,
    /// Whether the bad line began as JSON and ended in the middle of a value, once that is known.
    goes_on: Option<bool>,
    last_token: Option<u8>,
    in_line: bool,
}

impl Skip {
    pub fn new(indent: usize) -> Self {
        Self {
            indent,
            goes_on: None,
            last_token: None,
            in_line: true,
        }
    }

    /// Whether the end of the line is still to come.
    pub fn in_line(&self) -> bool {
        self.in_line
    }

    /// Gives the length of what `text` holds of the line.
    pub fn pass_line(&mut self, text: &[u8]) -> usize {
        let end = memchr::memchr2(b'\n', b'\r', text);
        let line = &text[..end.unwrap_or(text.len())];
        // Prose such as `Traceback:` opens no value, however it ends.
        if self.last_token.is_none() && !is_one_of(line.first().copied(), b"{}[],\"") {
            self.goes_on = Some(false);
        }
        self.last_token = line.trim_ascii_end().last().copied().or(self.last_token);
        if end.is_some() {
            self.in_line = false;
            self.goes_on
                .get_or_insert(is_one_of(self.last_token, b"{[,:"));
        }
        line.len()
    }

    /// Takes on the next line if it belongs to the bad one.
    pub fn takes_line(&mut self, indent: usize) -> bool {
        self.in_line = self.goes_on == Some(true) && indent > self.indent;
        self.in_line
    }
}

fn is_one_of(token: Option<u8>, tokens: &[u8]) -> bool {
    token.is_some_and(|token| tokens.contains(&token))
}
