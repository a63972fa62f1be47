//! Finds the end of a bad element of an array, by its brackets and strings.
//!
//! Once those make no sense it is *in doubt*, and goes on to a line that begins like the next
//! element. Nothing in between may pass for a record, since it could be a part of this one.

#[derive(Debug, Default)]
pub(super) struct Element {
    /// How far the line is indented on which it begins.
    own_indent: usize,
    /// Whether it has a line of its own to begin on, so that the next element will too.
    begins_a_line: bool,
    /// Whether each later line that is no deeper, and begins with a bracket, begins another element.
    /// That is in doubt only where values are spread over lines with no indentation.
    has_plain_layout: bool,
    is_past_first_line: bool,
    /// The open brackets, a bit for each from the innermost up: 1 for `{`.
    braces: u128,
    depth: u64,
    in_string: bool,
    escaped: bool,
    last_token: Option<u8>,
    pub in_doubt: bool,
    /// The indentation so far, while a later line has had nothing else.
    pub next_indent: Option<usize>,
}

impl Element {
    pub fn new(own_indent: usize, begins_a_line: bool) -> Self {
        Self {
            own_indent,
            begins_a_line,
            has_plain_layout: begins_a_line && own_indent > 0,
            ..Self::default()
        }
    }

    /// Gives the length of what `text` holds of the element, and whether that is its end. It
    /// also stops where it comes into doubt.
    pub fn pass(&mut self, text: &[u8]) -> (usize, bool) {
        for (at, &byte) in text.iter().enumerate() {
            if self.ends_before(byte) {
                return (at, true);
            }
            let was_in_doubt = self.in_doubt;
            self.take(byte);
            if self.in_doubt && !was_in_doubt {
                return (at + 1, false);
            }
            if self.depth == 0 && !self.in_doubt && !self.in_string && b"}]".contains(&byte) {
                return (at + 1, true);
            }
        }
        (text.len(), false)
    }

    fn ends_before(&self, byte: u8) -> bool {
        let is_outside = self.depth == 0 && !self.in_string && !self.in_doubt;
        let is_level = (self.next_indent).is_some_and(|indent| indent <= self.own_indent);
        self.last_token.is_some()
            && match byte {
                b',' | b']' | b'\n' | b'\r' if is_outside => true,
                b'{' | b'[' if is_level => {
                    self.in_doubt || self.has_plain_layout || !self.follows(b",[")
                }
                b']' if is_level => self.in_doubt || self.braces & 1 == 1,
                _ => false,
            }
    }

    fn take(&mut self, byte: u8) {
        if matches!(byte, b'\n' | b'\r') {
            self.in_doubt |= std::mem::take(&mut self.in_string);
            (self.next_indent, self.is_past_first_line) = (Some(0), true);
        } else if self.in_string {
            self.in_string = byte != b'"' || self.escaped;
            self.escaped = byte == b'\\' && !self.escaped;
        } else if matches!(byte, b' ' | b'\t') {
            self.next_indent = self.next_indent.map(|indent| indent + 1);
        } else {
            self.has_plain_layout |=
                self.begins_a_line && !self.is_past_first_line && self.last_token.is_some();
            self.in_doubt |= !self.take_token(byte);
            (self.last_token, self.next_indent) = (Some(byte), None);
        }
    }

    /// Tells whether the token could stand here.
    fn take_token(&mut self, byte: u8) -> bool {
        let may_begin_value = self.last_token.is_none() || self.follows(b"{[,:");
        match byte {
            b'"' => {
                self.in_string = true;
                may_begin_value
            }
            b'{' | b'[' => {
                self.braces = self.braces << 1 | u128::from(byte == b'{');
                self.depth += 1;
                may_begin_value
            }
            b'}' | b']' => {
                let closes_its_own = self.depth > 0 && (self.braces & 1 == 1) == (byte == b'}');
                (self.braces, self.depth) = (self.braces >> 1, self.depth.saturating_sub(1));
                closes_its_own
            }
            b',' | b':' => true,
            // Single quotes may hide brackets, and a quote with text after it may not have ended a string.
            _ => byte != b'\'' && !self.follows(b"\""),
        }
    }

    fn follows(&self, tokens: &[u8]) -> bool {
        self.last_token.is_some_and(|token| tokens.contains(&token))
    }
}
