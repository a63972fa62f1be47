//! What is learnt of a segment by seeing each of its frames once.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Op,
    format::{
        Decoded,
        entry::NOT_RISING,
        frame,
        index::{Point, Sections, encode_points},
        segment::Extent,
        summary::Summary,
    },
};

/// A seek lands at most this far, and one frame more, before its entry.
pub const POINT_SPACING: u64 = 16 << 10;

/// A segment's sparse index. The active segment's grows while readers use it.
pub type Points = Arc<Mutex<Vec<Point>>>;

pub struct Outline {
    pub extent: Extent,
    pub points: Points,
    pub summary: Summary,
    /// The puts and deletes, which are all that can give compaction new work.
    pub resets: u64,
    next_point_at: u64,
}

impl Outline {
    pub fn new(id: u64) -> Self {
        Self {
            extent: Extent::empty(id),
            points: Points::default(),
            summary: Summary::default(),
            resets: 0,
            next_point_at: 0,
        }
    }

    /// Notes the segment's next frame, whose checksums hold. Its last `tail_len` bytes are left out.
    pub fn add(&mut self, frame: &[u8], tail_len: usize) -> Decoded<()> {
        let extent = &mut self.extent;
        let mut rising = true;
        frame::for_each_entry(frame, tail_len, |entry, bytes| {
            rising &= entry.seq > extent.last;
            if !rising {
                return;
            }
            if extent.len >= self.next_point_at {
                let (seq, position) = (entry.seq, extent.len);
                self.points.lock().push(Point { seq, position });
                self.next_point_at = position + POINT_SPACING;
            }
            if extent.entries == 0 {
                extent.first = entry.seq;
            }
            extent.last = entry.seq;
            extent.entries += 1;
            self.resets += u64::from(entry.op != Op::Append);
            self.summary.add(entry, bytes);
        })?;
        let mut digest = crc32fast::Hasher::new_with_initial(extent.digest);
        digest.update(frame::fingerprint(frame));
        extent.digest = digest.finalize();
        extent.len += (frame.len() + tail_len) as u64;
        if rising { Ok(()) } else { Err(NOT_RISING) }
    }

    pub fn index_sections(&self) -> Sections {
        let (runs, members) = self.summary.encode();
        [encode_points(&self.points.lock()), runs, members]
    }
}
