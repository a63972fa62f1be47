use std::{fs, process::Command};

use super::Server;
use crate::support::{Ran, Sandbox};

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

#[test]
fn the_curl_examples_print_what_the_docs_show() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "");
    for page in ["http.md", "operating.md"] {
        let path = format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"));
        let examples = examples(&fs::read_to_string(path).unwrap());
        assert!(!examples.is_empty(), "{page}");
        for (command, shown) in examples {
            let mut shell = Command::new("sh");
            shell.args(["-c", &command.replace("localhost:7430", &server.address)]);
            shell.current_dir(sandbox.path("")).env("no_proxy", "*");
            let ran = Ran::from(shell.output().unwrap());
            let output = ran.ok().replace("\r\n", "\n");
            assert!(
                is_like(output.trim_end(), shown.trim_end()),
                "{command}\n{output}"
            );
        }
    }
}
