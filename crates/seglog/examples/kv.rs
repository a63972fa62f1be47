//! A durable key-value map.
//!
//! ```text
//! cargo run -p bucketlog-seglog --example kv -- ./map set colour green
//! cargo run -p bucketlog-seglog --example kv -- ./map get colour
//! ```

use std::{collections::BTreeMap, error::Error, process::ExitCode, sync::Arc, time::Duration};

use bucketlog_seglog::{
    Compaction, Entry, NewEntry, Op, SegmentedLog, State, StateMachine, TransactionLog,
};

const USAGE: &str =
    "usage: kv DIR (set KEY VALUE | append KEY VALUE | delete KEY | get KEY | list | compact)";

#[derive(Default)]
struct Map(BTreeMap<String, String>);

impl State for Map {
    fn apply(&mut self, entry: Entry<'_>) -> Result<(), Box<dyn Error + Send + Sync>> {
        let (key, value) = (str::from_utf8(entry.key)?, str::from_utf8(entry.value)?);
        match entry.op {
            Op::Put => drop(self.0.insert(key.into(), value.into())),
            Op::Append => self.0.entry(key.into()).or_default().push_str(value),
            Op::Delete => drop(self.0.remove(key)),
        }
        Ok(())
    }
}

fn run(arguments: &[&str]) -> Result<(), Box<dyn Error>> {
    let [dir, command @ ..] = arguments else {
        return Err(USAGE.into());
    };
    let map = StateMachine::open(Arc::new(SegmentedLog::open(dir)?), Map::default())?;
    let update = |entry| map.submit(&[entry])?.wait().map(drop);
    match command {
        ["set", key, value] => update(NewEntry::put(key.as_bytes(), value.as_bytes()))?,
        ["append", key, value] => update(NewEntry::append(key.as_bytes(), value.as_bytes()))?,
        ["delete", key] => update(NewEntry::delete(key.as_bytes()))?,
        ["get", key] => println!(
            "{}",
            map.read(|map| map.0.get(*key).cloned())
                .ok_or("no such key")?
        ),
        ["list"] => map.read(|map| {
            map.0
                .iter()
                .for_each(|(key, value)| println!("{key}\t{value}"))
        }),
        ["compact"] => {
            let options = Compaction::full().drop_deletes_older_than(Duration::ZERO);
            println!("{:?}", map.log().compact(&options)?);
        }
        _ => return Err(USAGE.into()),
    }
    Ok(map.log().close()?)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let Err(error) = run(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
