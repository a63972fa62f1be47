//! Integers and byte strings: little-endian, or LEB128 where they are called varints.

use super::{Decoded, Flaw};

const CUT_SHORT: Flaw = Flaw::Damaged("a field is cut short");

/// Bytes that are still to be decoded.
#[derive(Clone, Copy)]
pub struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Decoded<&'a [u8]> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Decoded<u8> {
        self.0.split_off_first().copied().ok_or(CUT_SHORT)
    }

    #[inline]
    pub fn u32(&mut self) -> Decoded<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Decoded<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Most take one or two bytes. Those are decoded in line, and so without a trip through memory.
    #[inline(always)]
    pub fn varint(&mut self) -> Decoded<u64> {
        let value;
        (value, *self) = match *self.0 {
            [low @ ..0x80, ref rest @ ..] => (u64::from(low), Self(rest)),
            [low, high @ ..0x80, ref rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, Self(rest))
            }
            _ => self.long_varint()?,
        };
        Ok(value)
    }

    #[inline(never)]
    fn long_varint(mut self) -> Decoded<(u64, Self)> {
        let (mut value, mut shift) = (0, 0);
        while shift < 64 {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((value, self));
            }
            shift += 7;
        }
        Err(Flaw::Damaged("a number is too long"))
    }

    #[inline(always)]
    pub fn length(&mut self) -> Decoded<usize> {
        usize::try_from(self.varint()?).map_err(|_| CUT_SHORT)
    }
}

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
