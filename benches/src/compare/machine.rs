//! What a run was measured on.

use std::{fs, process::Command, thread};

use anyhow::{Result, ensure};

use crate::{bench::Bench, process};

pub fn describe(bench: &Bench) -> Result<String> {
    let scratch = &bench.arguments.scratch;
    let kinds = process::output(Command::new("df").arg("--output=fstype").arg(scratch))?;
    let file_system = kinds.lines().last().unwrap_or_default();
    ensure!(
        file_system != "tmpfs",
        "{} is in memory, where a sync costs nothing; give --scratch a folder on a disk",
        scratch.display()
    );
    let processor = process::proc_field("cpuinfo", "model name").unwrap_or("unnamed".into());
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "{} cores ({processor}), {:.0} GiB, Linux {}, {file_system}; load average {} at the start. \
         Records: {}, {} B on average. Rounds: {}, of {} s where they are timed.{}",
        thread::available_parallelism()?,
        process::proc_mebibytes("meminfo", "MemTotal")? / 1024.0,
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        load.split(' ').next().unwrap_or_default(),
        bench.data.origin,
        bench.data.mean_bytes(),
        bench.rounds,
        bench.duration.as_secs(),
        if bench.arguments.quick {
            " **A quick run: these are not results.**"
        } else {
            ""
        },
    ))
}
