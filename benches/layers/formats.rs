use std::io;

use bucketlog_formats::{ExportOptions, Format, parse};
use criterion::{Criterion, Throughput};

use crate::Rig;

pub fn bench(criterion: &mut Criterion, rig: &Rig) {
    let mut group = criterion.benchmark_group("formats");
    let lines = rig.data.lines(1000);
    let array = format!("[{}]", lines.trim_end().replace('\n', ","));
    group.throughput(Throughput::Bytes(lines.len() as u64));

    for (name, body) in [("parse/lines", &lines), ("parse/array", &array)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| parse(body.as_bytes()).unwrap())
        });
    }
    for format in [Format::Json, Format::Csv, Format::Xlsx] {
        group.bench_function(format!("export/{}", format.name()), |bencher| {
            bencher.iter(|| export(format, lines.as_bytes()).unwrap());
        });
    }
}

fn export(format: Format, lines: &[u8]) -> anyhow::Result<()> {
    let mut plan = ExportOptions::new(format).plan()?;
    if plan.needs_first_pass() {
        plan.survey(lines)?;
    }
    let mut exporter = plan.start(io::sink())?;
    exporter.write(lines)?;
    exporter.finish()?;
    Ok(())
}
