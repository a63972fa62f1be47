//! The buffer's and reporting's entries: a store is opened on logs whose entries are edited, dropped
//! and repeated behind their checksums, and is then used.

#![no_main]

use std::sync::{Arc, LazyLock};

use bucketlog::{SequentialStore, bucket::Bucket};
use bucketlog_fuzz::{Stored, edit, exercise, options, run};
use bucketlog_seglog::{MemoryLog, NewEntry, Op, OwnedEntry, Seq, TransactionLog};

static SAMPLE: LazyLock<Stored> = LazyLock::new(|| run(Stored::sample()).unwrap());

/// Which entry, what to do to it, and the edit.
type Change<'a> = (u8, u8, (u16, u8, &'a [u8]));

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Change<'_>>)| {
    let (sample, (in_buffer, changes)) = (&*SAMPLE, input);
    let stored = Stored {
        buffer: changed(&sample.buffer, if in_buffer { &changes } else { &[] }),
        reporting: changed(&sample.reporting, if in_buffer { &[] } else { &changes }),
        ..Stored::default()
    };
    run(async {
        for object in sample.bucket.list_all("").await? {
            let body = sample.bucket.get(&object.key, None).await?;
            stored.bucket.put_new(&object.key, body.unwrap()).await?;
        }
        exercise(&SequentialStore::new(stored.parts(2).await?, options()).await?).await;
        Ok::<_, bucketlog::Error>(())
    })
    .ok();
});

fn changed(log: &MemoryLog, changes: &[Change<'_>]) -> Arc<MemoryLog> {
    let all = (1..log.next_seq().get()).filter_map(|seq| log.get(Seq::new(seq)).unwrap());
    let mut entries: Vec<OwnedEntry> = all.collect();
    for &(which, how, change) in changes.iter().take(4) {
        let which = usize::from(which) % entries.len();
        match how % 8 {
            0 if entries.len() > 1 => drop(entries.remove(which)),
            1 => entries.push(entries[which].clone()),
            2 => edit(&mut entries[which].key, change),
            _ => edit(&mut entries[which].value, change),
        }
    }
    let copy = Arc::new(MemoryLog::default());
    for entry in &entries {
        let value = if entry.op == Op::Delete {
            &[][..]
        } else {
            &entry.value
        };
        let entry = NewEntry::new(entry.op, &entry.key, value);
        copy.write(entry).ok();
    }
    copy
}
