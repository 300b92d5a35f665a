//! An operator's page under `docs/cli`.

use std::fmt::Write;

use anyhow::Result;
use e2e::Operator;

use super::{GENERATED, print};

/// The `--help` of the binary, and of each of its subcommands.
pub(super) async fn page(operator: Operator) -> Result<String> {
    let (mut page, binary) = (format!("<!-- {GENERATED} -->"), operator.binary_name());
    let mut pending = vec![Vec::<String>::new()];
    while let Some(words) = pending.pop() {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let help = print(operator, &[&words[..], &["--help"]].concat()).await?;
        let level = if words.is_empty() { "#" } else { "##" };
        let command = [&[binary.as_str()], &words[..]].concat().join(" ");
        let lines: Vec<_> = help.lines().map(str::trim_end).collect();
        writeln!(
            page,
            "\n{level} {command}\n\n```text\n{}\n```",
            lines.join("\n")
        )?;

        let listed = lines
            .iter()
            .skip_while(|line| **line != "Commands:")
            .skip(1);
        let names = listed.map_while(|line| line.split([' ', ',']).find(|word| !word.is_empty()));
        let names: Vec<_> = names.filter(|name| *name != "help").collect();
        for name in names.iter().rev() {
            pending.push(
                words
                    .iter()
                    .chain([name])
                    .map(ToString::to_string)
                    .collect(),
            );
        }
    }
    Ok(page)
}
