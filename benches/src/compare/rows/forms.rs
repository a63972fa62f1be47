//! `push` of the other forms that people save their records in, against plain JSON Lines.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};

use super::{GB, STORE, file::Input};
use crate::{
    bench::Bench,
    measure::{Contender, Role, race},
    process,
    report::{Report, Unit},
};

/// A name, and the text before the first record, between two, and after the last.
const FORMS: [(&str, [&str; 3]); 3] = [
    ("with CRLF", ["", "\r\n", "\r\n"]),
    (
        "as an array, with a record on each line",
        ["[\n", ",\n", "\n]\n"],
    ),
    ("as an array on one line", ["[", ",", "]"]),
];

pub fn push(bench: &Bench, report: &mut Report) -> Result<()> {
    let plain = Input::of(bench, &bench.mixed_data()?, bench.scaled(GB))?;
    let mut compare = |name: &str, push: &dyn Fn(&Path) -> Result<f64>| -> Result<()> {
        let in_new_folder =
            |push: &dyn Fn(&Path) -> Result<f64>| push(&bench.folder()?.path().join("data"));
        let field = vec![
            Contender::ours(|| in_new_folder(push)),
            Contender::new("JSON Lines", Role::Peer, || {
                in_new_folder(&|dir| plain.push(bench, dir))
            }),
        ];
        report.race(
            &format!("`push` of that file {name}"),
            Unit::ByteRate,
            0.9,
            &race(bench, field)?,
        );
        Ok(())
    };
    for (name, around) in FORMS {
        let input = Input::written_by(bench, |path| rewrite(&plain, path, around))?;
        compare(name, &|dir| input.push(bench, dir))?;
    }
    compare("from a pipe", &|dir| {
        let mut cat = process::spawn(Command::new("cat").arg(&plain.path).stdout(Stdio::piped()))?;
        let pipe = cat.stdout.take().context("no output")?;
        let rate = plain.rate(&mut [bench.bucketlog(dir)?.args(["push", STORE]).stdin(pipe)]);
        cat.wait()?;
        plain.check_persisted(bench, dir).and(rate)
    })?;
    compare("without its quotes, with `--lines`", &{
        // Text logs have few quotes, each of which needs an escape.
        let text = Input::written_by(bench, |path| {
            let mut strip = Command::new("tr");
            strip.args(["\"", " "]).stdin(File::open(&plain.path)?);
            process::output(strip.stdout(File::create(path)?)).map(|_| plain.records)
        })?;
        move |dir: &Path| {
            let rate = text.rate(&mut [bench
                .bucketlog(dir)?
                .args(["push", STORE, "--lines"])
                .arg(&text.path)]);
            text.check_persisted(bench, dir).and(rate)
        }
    })
}

fn rewrite(plain: &Input, path: &Path, [start, between, end]: [&str; 3]) -> Result<u64> {
    let (mut file, mut before) = (BufWriter::new(File::create(path)?), start);
    for line in BufReader::new(File::open(&plain.path)?).lines() {
        write!(file, "{}{}", std::mem::replace(&mut before, between), line?)?;
    }
    file.write_all(end.as_bytes())?;
    file.flush()?;
    Ok(plain.records)
}
