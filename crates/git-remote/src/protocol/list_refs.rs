//! Finds the wanted refs in either version's listing.

use std::collections::BTreeMap;

use super::packets::{DELIMITER, Packets};
use super::{Advertisement, Capabilities, Conversation, MAX_LISTING_BYTES, read_advertisement};
use crate::pkt_line::{FLUSH, frame};
use crate::transport::Transport;
use crate::{CommitId, Error, Ref, Refs};

#[derive(Clone, Copy)]
pub(crate) struct ListRefs<'a>(pub(crate) &'a [Ref]);

impl Conversation for ListRefs<'_> {
    type Output = Refs;

    fn hold(self, transport: impl Transport) -> impl Future<Output = Result<Refs, Error>> + Send {
        list_refs(transport, self.0)
    }
}

async fn list_refs(transport: impl Transport, wanted: &[Ref]) -> Result<Refs, Error> {
    let mut packets = Packets::new(transport, MAX_LISTING_BYTES);
    let mut listing = Listing::new(wanted);

    let (version, mut line) = match read_advertisement(&mut packets).await? {
        Advertisement::V0 { first_line } => (0, first_line),
        Advertisement::V2(capabilities) if capabilities.ls_refs => {
            packets.request(listing.command(&capabilities)).await?;
            (2, packets.line().await?)
        }
        Advertisement::V2(_) => return Err(packets.malformed("it does not offer to list refs")),
    };
    tracing::Span::current().record("git.protocol.version", version);

    while let Some(text) = line {
        listing
            .read(&text)
            .ok_or_else(|| packets.malformed("it listed a malformed ref"))?;
        line = packets.line().await?;
    }
    packets.close().await;
    Ok(listing.finish())
}

/// What has been seen of the wanted refs, by full name.
struct Listing<'a>(BTreeMap<String, Sighting<'a>>);

struct Sighting<'a> {
    wanted: &'a Ref,
    target: Option<CommitId>,
    /// The commit behind `target`, if that is an annotated tag.
    peeled: Option<CommitId>,
}

impl<'a> Listing<'a> {
    fn new(wanted: &'a [Ref]) -> Self {
        let unseen = |wanted| Sighting {
            wanted,
            target: None,
            peeled: None,
        };
        Self(
            wanted
                .iter()
                .map(|wanted| (wanted.to_string(), unseen(wanted)))
                .collect(),
        )
    }

    fn command(&self, capabilities: &Capabilities) -> String {
        let mut command = capabilities.command("ls-refs") + DELIMITER;
        command += &frame("peel\n");
        command.extend(
            self.0
                .keys()
                .map(|name| frame(&format!("ref-prefix {name}\n"))),
        );
        command + FLUSH
    }

    /// Takes one line, or returns `None` if it is malformed.
    ///
    /// Version 2 writes `<id> <name> peeled:<id>`. Version 0 gives the peeled id a line of its own,
    /// `<id> <name>^{}`, and puts capabilities after a NUL on its first line.
    fn read(&mut self, line: &str) -> Option<()> {
        let mut fields = line.split('\0').next()?.split(' ');
        let (id, name) = (fields.next()?, fields.next()?);
        if id == "shallow" {
            return Some(());
        }
        let id = CommitId::parse(id)?;
        let tag_name = name.strip_suffix("^{}");
        let Some(sighting) = self.0.get_mut(tag_name.unwrap_or(name)) else {
            return Some(());
        };
        if tag_name.is_some() {
            sighting.peeled = Some(id);
        } else {
            sighting.target = Some(id);
        }
        if let Some(peeled) = fields.find_map(|field| field.strip_prefix("peeled:")) {
            sighting.peeled = Some(CommitId::parse(peeled)?);
        }
        Some(())
    }

    fn finish(self) -> Refs {
        let mut refs = Refs::default();
        for Sighting {
            wanted,
            target,
            peeled,
        } in self.0.into_values()
        {
            let tag = target.clone().filter(|_| peeled.is_some());
            refs.tags.extend(tag.map(|id| (wanted.clone(), id)));
            refs.commits
                .extend(peeled.or(target).map(|id| (wanted.clone(), id)));
        }
        refs
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::recording::Recording;

    const A: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
    const B: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";
    const C: &str = "cccccccccccccccccccccccccccccccccccccccc";

    fn section(lines: &[&str]) -> String {
        lines
            .iter()
            .map(|line| frame(&format!("{line}\n")))
            .collect::<String>()
            + FLUSH
    }

    /// The commits of branch `main` and tag `v1`, with `-` for a missing one.
    fn list(parts: &[&str], chunk_size: usize) -> Result<[String; 2], Error> {
        let wanted = [Ref::branch("main").unwrap(), Ref::tag("v1").unwrap()];
        let refs = Recording::new(parts, chunk_size).list_refs(&wanted)?;
        Ok(wanted.map(|wanted| refs.commit(&wanted).map_or("-".into(), ToString::to_string)))
    }

    fn version_0() -> String {
        section(&[
            &format!("{A} refs/heads/main\0multi_ack peeled:nonsense"),
            &format!("{C} refs/heads/main-2"),
            &format!("{C} refs/tags/v1"),
            &format!("{B} refs/tags/v1^{{}}"),
            &format!("shallow {C}"),
        ])
    }

    #[test]
    fn the_command_asks_for_each_wanted_ref_once() {
        let main = Ref::branch("main").unwrap();
        let wanted = [main.clone(), Ref::tag("v1").unwrap(), main];
        let capabilities = Capabilities {
            ls_refs: true,
            shallow: false,
            filter: false,
            object_format: Some("sha1"),
        };
        assert_eq!(
            Listing::new(&wanted).command(&capabilities),
            "0014command=ls-refs\n0017object-format=sha1\n00010009peel\n\
             001fref-prefix refs/heads/main\n001cref-prefix refs/tags/v1\n0000"
        );
    }

    #[test]
    fn an_empty_repository_has_no_refs() {
        let placeholder = format!("{} capabilities^{{}}\0agent=git", "0".repeat(40));
        assert_eq!(list(&[&section(&[&placeholder])], 64).unwrap(), ["-", "-"]);
        assert_eq!(list(&[FLUSH], 64).unwrap(), ["-", "-"]);
    }

    #[test]
    fn an_answer_cut_anywhere_is_an_error_rather_than_a_missing_ref() {
        let whole = version_0();
        for end in 0..whole.len() {
            assert_eq!(
                list(&[&whole[..end]], 64).unwrap_err().reason(),
                "ConnectionLost"
            );
        }
    }

    #[test]
    fn malformed_answers_are_protocol_errors() {
        for answer in [
            "<html>",
            "0003",
            "0001",
            "ffff",
            &section(&["version 3"]),
            &section(&["version 2", "fetch"]),
            &section(&[A]),
            &section(&["abc123 refs/heads/main"]),
            &section(&[&format!("{A} refs/tags/v1 peeled:abc")]),
        ] {
            assert_eq!(
                list(&[answer], 64).unwrap_err().reason(),
                "ProtocolError",
                "{answer}"
            );
        }
    }

    #[test]
    fn the_servers_own_error_is_passed_on() {
        let error = list(&[&frame("ERR access denied\n")], 64).unwrap_err();
        assert_eq!(
            error.to_string(),
            "host:1 refused the request: access denied"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_version_reads_the_same_however_it_is_split(chunk_size in 1_usize..400) {
            let service = section(&["# service=git-upload-pack"]);
            let version_2 = section(&["version 2", "agent=git/2", "ls-refs=unborn"]);
            let answer = section(&[
                &format!("{A} refs/heads/main"),
                &format!("{C} refs/heads/main-2"),
                &format!("{C} refs/tags/v1 peeled:{B}"),
            ]);
            for advertisement in [
                version_0(),
                service.clone() + &version_0(),
                frame("version 1\n") + &version_0(),
                version_2.clone(),
                service + &version_2,
            ] {
                prop_assert_eq!(list(&[&advertisement, &answer], chunk_size).unwrap(), [A, B]);
            }
        }

        #[test]
        fn a_listing_gives_each_wanted_ref_its_own_commit(
            refs in prop::collection::btree_map(
                "refs/(heads|tags)/(main|v1)(-2|/main)?",
                ("[0-9a-f]{40}", prop::option::of("[0-9a-f]{40}")),
                0..10,
            ),
        ) {
            let (mut version_0, mut version_2) = (String::new(), String::new());
            for (name, (id, peeled)) in &refs {
                let line = format!("{id} {name}");
                version_0 += &frame(&line);
                version_0.extend(peeled.iter().map(|id| frame(&format!("{id} {name}^{{}}"))));
                let attribute = peeled.as_ref().map(|id| format!(" peeled:{id}"));
                version_2 += &frame(&(line + &attribute.unwrap_or_default()));
            }
            let expected = ["refs/heads/main", "refs/tags/v1"].map(|name| {
                refs.get(name).map_or("-", |(id, peeled)| peeled.as_ref().unwrap_or(id).as_str())
            });
            let advertisement = section(&["version 2", "ls-refs"]);
            prop_assert_eq!(list(&[&(version_0 + FLUSH)], 64).unwrap(), expected);
            prop_assert_eq!(list(&[&advertisement, &(version_2 + FLUSH)], 64).unwrap(), expected);
        }

        #[test]
        fn noise_never_yields_a_commit(lines in prop::collection::vec("[a-f0-9 ^{}\0é]{1,30}", 0..4)) {
            let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
            if let Ok(commits) = list(&[&section(&lines)], 7) {
                prop_assert_eq!(commits, ["-", "-"]);
            }
        }
    }
}
