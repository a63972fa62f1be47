//! Runs the commands that the manual shows, and compares what they print.

use std::fs;

use super::Server;
use crate::support::{Ran, Sandbox, sample};

/// Each `$ command` of a page's `console` blocks, with the output that stands under it.
fn examples(page: &str) -> Vec<(String, String)> {
    let mut examples: Vec<(String, String)> = Vec::new();
    for block in page.split("```console\n").skip(1) {
        let block = block.split("```").next().unwrap().replace("\\\n", "");
        for line in block.lines() {
            match line.strip_prefix("$ ") {
                Some(command) => examples.push((command.to_owned(), String::new())),
                None => examples.last_mut().unwrap().1 += &format!("{line}\n"),
            }
        }
    }
    examples
}

/// In `shown`, `…` stands for any text.
fn is_like(output: &str, shown: &str) -> bool {
    let Some((start, shown)) = shown.split_once('…') else {
        return output == shown;
    };
    let rest = output.strip_prefix(start);
    rest.is_some_and(|rest| {
        (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|end| is_like(end, shown)))
    })
}

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");

/// A reader's terminal. A directory stands in for S3, and the server has a free port.
struct Terminal {
    sandbox: Sandbox,
    server: Option<Server>,
}

impl Terminal {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("examples")).unwrap();
        sandbox.write("examples/earthquakes.jsonl", sample());
        Self {
            sandbox,
            server: None,
        }
    }

    fn follow(&mut self, page: &str) {
        let examples = examples(&fs::read_to_string(format!("{DOCS}/{page}")).unwrap());
        assert!(!examples.is_empty(), "{page}");
        for (command, shown) in examples {
            let output = self.run(&command.replace("s3://my-bucket", "my-bucket"));
            assert!(
                is_like(output.trim_end(), shown.trim_end()),
                "{page}: {command}\n{output}"
            );
        }
    }

    /// Each command has a shell of its own, so this keeps the variables and the server between them.
    fn run(&mut self, command: &str) -> String {
        if let Some(variable) = command.strip_prefix("export ") {
            let (name, value) = variable.split_once('=').unwrap();
            let value = self.run(&format!("printf %s {value}"));
            self.sandbox.set([(name, value)]);
        } else if let Some(flags) = command.strip_prefix("bucketlog serve ") {
            let flags = flags.strip_suffix("& sleep 1").unwrap();
            self.server = Some(Server::start(&self.sandbox, flags));
        } else if command == "kill %1" {
            assert_eq!(self.server.take().unwrap().terminate(), Some(0));
        } else {
            let address = self.server.as_ref().map_or("", |server| &server.address);
            let command = command.replace("localhost:7430", address);
            // The shell gets the binary's path as `$0`.
            let script = format!("PATH=\"$(dirname \"$0\"):$PATH\"; {command}");
            let mut shell = self.sandbox.command_under(&["sh", "-c", &script], "");
            let ran = Ran::from(shell.env("no_proxy", "*").output().unwrap());
            return ran.ok().replace("\r\n", "\n");
        }
        String::new()
    }
}

/// The pages of a folder, each with its text.
fn pages(folder: &str) -> impl Iterator<Item = (String, String)> {
    let files = fs::read_dir(format!("{DOCS}/{folder}")).unwrap();
    files.map(Result::unwrap).map(move |file| {
        let page = format!("{folder}/{}", file.file_name().display());
        (page, fs::read_to_string(file.path()).unwrap())
    })
}

#[test]
#[cfg(feature = "parquet")]
fn every_command_of_the_guides_prints_what_they_show() {
    for (page, text) in pages("guides") {
        assert!(
            !text.contains("```sh"),
            "{page} has commands that do not run"
        );
        Terminal::new().follow(&page);
    }
}

#[test]
fn the_examples_of_the_reference_print_what_it_shows() {
    for (page, _) in pages("reference").filter(|(_, text)| text.contains("```console")) {
        let mut terminal = Terminal::new();
        terminal.run("bucketlog serve & sleep 1");
        terminal.follow(&page);
    }
}

#[test]
fn the_commands_of_the_readme_print_what_it_shows() {
    Terminal::new().follow("../README.md");
}
