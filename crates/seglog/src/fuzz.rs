//! Entry points for fuzzing each decoder. None may panic, hang or allocate much, on any bytes.
//!
//! A fuzzer cannot guess a checksum, so each also feeds its input to what lies behind one.

use crate::{
    Seq,
    format::{
        self,
        bytes::Input,
        entry::Context,
        frame::{self, Frames, Header, Place},
        index::{self, Location, Section},
        manifest::Manifest,
        segment::{self, Extent},
        summary::{self, Summary},
    },
};

/// A frame's header, and its entries, which must come back the same when encoded again.
pub fn frame(bytes: &[u8]) {
    let place = Place {
        segment: 1,
        position: segment::HEADER_LEN,
    };
    if let Ok(header) = Header::decode(bytes, place) {
        let _ = header.check(&bytes[frame::HEADER_LEN..]);
    }
    let (mut input, mut context) = (Input::new(bytes), Context::default());
    let entries: Vec<_> = std::iter::from_fn(|| context.decode(&mut input).ok()).collect();
    let mut frames = Frames::default();
    entries.iter().for_each(|&entry| frames.push(entry));
    frames.end_batch();
    frames.stamp(place, 0);

    let (mut expected, mut summary) = (entries.iter(), Summary::default());
    for (frame, tail_len) in frames.iter() {
        let decoded = frame::for_each_entry(frame, tail_len, |entry, bytes| {
            assert_eq!(Some(&entry), expected.next());
            summary.add(entry, bytes);
        });
        assert_eq!(decoded, Ok(()));
    }
    assert_eq!(expected.next(), None);
    let (runs, members) = summary.encode();
    let seqs = summary::members_of(&runs, &members, &vec![true; entries.len()]);
    assert!(seqs.is_ok_and(|seqs| seqs.is_sorted_by(Seq::lt)));
}

/// A segment's header.
pub fn segment_header(bytes: &[u8]) {
    let _ = segment::decode_header(bytes, 1);
}

/// An index file, and each of its sections.
pub fn index(bytes: &[u8]) {
    for section in [Section::Points, Section::Runs, Section::Members] {
        if let Ok(location) = Location::decode(bytes, section) {
            let _ = location.check(&Extent::empty(1), bytes);
        }
    }
    let _ = index::decode_points(bytes);
    if let Some((&cut, rest)) = bytes.split_first() {
        let (runs, members) = rest.split_at(rest.len().min(cut.into()));
        let _ = summary::members_of(runs, members, &vec![true; runs.len()]);
    }
}

/// The manifest, which must come back the same when encoded again.
pub fn manifest(bytes: &[u8]) {
    let _ = Manifest::decode(bytes);
    let mut wrapped = Manifest::default().encode();
    wrapped.truncate(format::PREAMBLE_LEN);
    wrapped.extend_from_slice(bytes);
    format::append_checksum(&mut wrapped);
    if let Ok(manifest) = Manifest::decode(&wrapped) {
        assert_eq!(Manifest::decode(&manifest.encode()), Ok(manifest));
    }
}
