//! Protobuf's fields, read in place and written.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

/// The bytes are no protobuf, or a field is not of the kind that OTLP gives it.
pub(super) struct Malformed;

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    /// A string, bytes or a message.
    Bytes(&'a [u8]),
}

impl<'a> Field<'a> {
    fn take(message: &mut &'a [u8]) -> Option<(u32, Self)> {
        let (number, wire_type) = decode_key(message).ok()?;
        let field = match wire_type {
            WireType::Varint => Self::Varint(decode_varint(message).ok()?),
            WireType::ThirtyTwoBit => {
                Self::Fixed32(u32::from_le_bytes(message.split_off(..4)?.try_into().ok()?))
            }
            WireType::SixtyFourBit => {
                Self::Fixed64(u64::from_le_bytes(message.split_off(..8)?.try_into().ok()?))
            }
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(message).ok()?).ok()?;
                Self::Bytes(message.split_off(..length)?)
            }
            // Proto3 has none.
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        Some((number, field))
    }

    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(Malformed),
        }
    }

    pub fn number(self) -> Result<u64, Malformed> {
        match self {
            Self::Varint(number) | Self::Fixed64(number) => Ok(number),
            Self::Fixed32(number) => Ok(number.into()),
            Self::Bytes(_) => Err(Malformed),
        }
    }

    pub fn write(self, number: u32, out: &mut Vec<u8>) {
        match self {
            Self::Varint(value) => {
                encode_key(number, WireType::Varint, out);
                encode_varint(value, out);
            }
            Self::Fixed32(value) => {
                encode_key(number, WireType::ThirtyTwoBit, out);
                out.extend(value.to_le_bytes());
            }
            Self::Fixed64(value) => {
                encode_key(number, WireType::SixtyFourBit, out);
                out.extend(value.to_le_bytes());
            }
            Self::Bytes(bytes) => {
                encode_key(number, WireType::LengthDelimited, out);
                encode_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
        }
    }
}

/// The fields of `message`, with their numbers.
pub(super) fn fields(
    mut message: &[u8],
) -> impl Iterator<Item = Result<(u32, Field<'_>), Malformed>> {
    std::iter::from_fn(move || {
        let field = (!message.is_empty()).then(|| Field::take(&mut message))?;
        if field.is_none() {
            message = &[];
        }
        Some(field.ok_or(Malformed))
    })
}

/// The strings or messages that have this number.
pub(super) fn all(message: &[u8], wanted: u32) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    fields(message).filter_map(move |field| match field {
        Ok((number, field)) => (number == wanted).then(|| field.bytes()),
        Err(malformed) => Some(Err(malformed)),
    })
}

/// The string or message that has this number. A missing one is empty.
pub(super) fn one(message: &[u8], wanted: u32) -> Result<&[u8], Malformed> {
    all(message, wanted).try_fold(&[][..], |_, later| later)
}

/// Writes a field that holds the message which `write` appends.
pub(super) fn write_message<E>(
    number: u32,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    // A varint may be longer than it need be, so its place is kept before its value is known.
    const PLACE: [u8; 5] = [0x80, 0x80, 0x80, 0x80, 0];
    encode_key(number, WireType::LengthDelimited, out);
    let start = out.len();
    out.extend(PLACE);
    write(out)?;
    let length = out.len() - start - PLACE.len();
    for (index, byte) in out[start..][..PLACE.len()].iter_mut().enumerate() {
        *byte |= (length >> (7 * index)) as u8 & 0x7f;
    }
    Ok(())
}
