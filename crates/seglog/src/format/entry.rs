//! An entry within a frame. Its number and timestamp are differences from the entry before.

use super::{
    Decoded, Flaw,
    bytes::{Input, put_varint},
};
use crate::{Entry, Op, Seq};

/// The most that an entry takes beside its key and value.
pub const MAX_OVERHEAD: usize = 1 + 10 + 10 + 5 + 5;

/// The previous entry's number and timestamp; both are 0 at the start of a frame.
#[derive(Clone, Copy, Default)]
pub struct Context {
    seq: u64,
    timestamp: u64,
}

impl Context {
    /// The value goes on with `tail_len` bytes, which the caller puts after it.
    #[inline]
    pub fn encode(&mut self, entry: Entry<'_>, tail_len: usize, out: &mut Vec<u8>) {
        let elapsed = entry.timestamp.wrapping_sub(self.timestamp) as i64;
        out.push(op_code(entry.op));
        put_varint(out, entry.seq.get() - self.seq);
        put_varint(out, ((elapsed << 1) ^ (elapsed >> 63)) as u64);
        put_varint(out, entry.key.len() as u64);
        put_varint(out, (entry.value.len() + tail_len) as u64);
        out.extend_from_slice(entry.key);
        out.extend_from_slice(entry.value);
        (self.seq, self.timestamp) = (entry.seq.get(), entry.timestamp);
    }

    #[inline(always)]
    pub fn decode<'a>(&mut self, input: &mut Input<'a>) -> Decoded<Entry<'a>> {
        self.decode_without_tail(input, 0)
    }

    /// Like `decode`, where `input` lacks the last `tail_len` bytes of its last value.
    #[inline(always)]
    pub fn decode_without_tail<'a>(
        &mut self,
        input: &mut Input<'a>,
        tail_len: usize,
    ) -> Decoded<Entry<'a>> {
        let op = decode_op(input.u8()?)?;
        let seq = step(Seq::new(self.seq), input.varint()?)?;
        let zigzag = input.varint()?;
        let elapsed = (zigzag >> 1) ^ (zigzag & 1).wrapping_neg();
        (self.seq, self.timestamp) = (seq.get(), self.timestamp.wrapping_add(elapsed));
        let (key_len, value_len) = (input.length()?, input.length()?);
        let key = input.take(key_len)?;
        let is_last = value_len == input.rest().len() + tail_len;
        Ok(Entry {
            seq,
            timestamp: self.timestamp,
            op,
            key,
            value: input.take(if is_last {
                value_len - tail_len
            } else {
                value_len
            })?,
        })
    }
}

pub const NOT_RISING: Flaw = Flaw::Damaged("sequence numbers do not rise");

/// The number that lies `distance` above `seq`.
#[inline]
pub fn step(seq: Seq, distance: u64) -> Decoded<Seq> {
    let next = Seq::new(seq.get().saturating_add(distance));
    if seq < next && next < Seq::MAX {
        Ok(next)
    } else {
        Err(NOT_RISING)
    }
}

#[inline]
pub fn op_code(op: Op) -> u8 {
    match op {
        Op::Put => 1,
        Op::Delete => 2,
        Op::Append => 3,
    }
}

#[inline]
pub fn decode_op(code: u8) -> Decoded<Op> {
    match code {
        1 => Ok(Op::Put),
        2 => Ok(Op::Delete),
        3 => Ok(Op::Append),
        _ => Err(Flaw::Damaged("an entry has an unknown op")),
    }
}
