use std::os::unix::fs::symlink;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::release::{fill, sha256};
use super::*;
use crate::Scratch;
use crate::web::{Bytes, Server, response};

const TOOL: Program = Program {
    name: "tool",
    version_args: &["version 1.2.3"],
    accepted_version: "version 1.",
    conda: None,
    go: None,
    release: None,
    cargo: None,
};
const CONTENT: &[u8] = b"the program";

fn places(scratch: &Scratch) -> Places {
    Places {
        assets: Some(scratch.path().join("assets")),
        path: vec![scratch.path().join("path")],
        cache: scratch.path().join("cache"),
    }
}

/// Puts a system program into the scratch folder under another name.
fn link(scratch: &Scratch, name: &str, program: &str) -> PathBuf {
    let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap()).collect();
    let file = scratch.path().join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    symlink(files_named(&on_path, program).next().unwrap(), &file).unwrap();
    file
}

fn archive(member: &str) -> Bytes {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in [("tool-1/README", b"words".as_slice()), (member, CONTENT)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, content).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap().into()
}

/// A release site that redirects each download, as GitHub does, and a `Program` that points to it.
async fn publish(file_name: &str, content: Bytes, checksums: String) -> (Server, Program) {
    let server = Server::start(move |request| {
        let answer = match request.uri().path() {
            "/checksums" => response(200, checksums.clone()),
            "/storage" => response(200, content.clone()),
            _ => {
                let mut redirect = response(302, "");
                redirect
                    .headers_mut()
                    .insert("location", "/storage".parse().unwrap());
                redirect
            }
        };
        async { answer }
    });
    let server = server.await.unwrap();
    let release = Release {
        url: format!("{}/{file_name}", server.url()).leak(),
        checksums: format!("{}/checksums", server.url()).leak(),
    };
    (
        server,
        Program {
            release: Some(release),
            ..TOOL
        },
    )
}

async fn failure(program: &Program, scratch: &Scratch) -> String {
    format!("{:#}", places(scratch).locate(program).await.unwrap_err())
}

#[tokio::test]
async fn an_archive_is_checked_unpacked_and_fetched_once() {
    let content = archive("tool-1/tool");
    let name = fill("tool-{os}-{arch}.tar.gz", &TOOL);
    let checksums = format!(
        "{}  other.tar.gz\n{} *{name}\n",
        sha256(b"other"),
        sha256(&content)
    );
    let (server, program) = publish("{name}-{os}-{arch}.tar.gz", content, checksums).await;
    let scratch = Scratch::new().unwrap();
    let places = places(&scratch);

    let (first, second) = tokio::join!(places.locate(&program), places.locate(&program));
    let installed = places.locate(&program).await.unwrap();
    assert_eq!([first.unwrap(), second.unwrap()], [installed.as_path(); 2]);
    assert_eq!(fs::read(&installed).unwrap(), CONTENT);
    rustix::fs::access(&installed, rustix::fs::Access::EXEC_OK).unwrap();
    let asked: Vec<_> = server
        .requests()
        .iter()
        .map(|request| request.uri().to_string())
        .collect();
    assert_eq!(asked, ["/checksums", &format!("/{name}"), "/storage"]);
}

#[tokio::test]
async fn a_bare_binary_is_checked_against_a_bare_checksum() {
    let (_server, program) = publish("tool", CONTENT.into(), sha256(CONTENT)).await;
    let scratch = Scratch::new().unwrap();
    let installed = places(&scratch).locate(&program).await.unwrap();
    assert_eq!(fs::read(installed).unwrap(), CONTENT);
}

#[tokio::test]
async fn a_bad_download_is_refused_and_leaves_nothing_to_run() {
    let (good, empty) = (archive("tool-1/tool"), archive("tool-1/other"));
    let cases = [
        (good.clone(), sha256(b"something else"), "has SHA-256"),
        (
            good.clone(),
            format!("{}  other.tar.gz", sha256(&good)),
            "has no checksum for tool.tar.gz",
        ),
        (empty.clone(), sha256(&empty), "holds no file named tool"),
    ];
    for (content, checksums, expected) in cases {
        let (_server, program) = publish("tool.tar.gz", content, checksums).await;
        let scratch = Scratch::new().unwrap();
        for _attempt in 0..2 {
            let error = failure(&program, &scratch).await;
            assert!(
                error.contains(expected) && error.contains("put on PATH tool itself"),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn what_is_there_is_used_if_its_version_fits() {
    let scratch = Scratch::new().unwrap();
    // `echo` prints the pin's version argument, and so passes for that version.
    let on_path = link(&scratch, "path/tool", "echo");
    assert_eq!(places(&scratch).locate(&TOOL).await.unwrap(), on_path);
    let newer = Program {
        accepted_version: "version 2.",
        ..TOOL
    };
    assert!(places(&scratch).locate(&newer).await.is_err());

    let asset = scratch.write("assets/tool", "").unwrap();
    assert_eq!(places(&scratch).locate(&TOOL).await.unwrap(), asset);
}

#[tokio::test]
async fn archives_are_only_for_machines_without_conda_or_go() {
    let (server, released) = publish("tool", CONTENT.into(), sha256(CONTENT)).await;
    let program = Program {
        conda: Some(Conda {
            package: "tool",
            version: "1",
        }),
        go: Some(GoBuild {
            package: "tool",
            version: "v1",
            replace: &[],
        }),
        ..released
    };
    for installer in ["micromamba", "mamba", "conda", "go"] {
        let scratch = Scratch::new().unwrap();
        link(&scratch, &format!("path/{installer}"), "false");
        let error = failure(&program, &scratch).await;
        assert!(
            error.contains(&format!("{installer} ended with")),
            "{error}"
        );
    }
    assert!(server.requests().is_empty());
    places(&Scratch::new().unwrap())
        .locate(&program)
        .await
        .unwrap();
}

#[tokio::test]
async fn with_no_route_the_error_says_what_to_install() {
    let error = failure(&GIT, &Scratch::new().unwrap()).await;
    let expected =
        "cannot get git: put on PATH micromamba, mamba or conda, or git itself (git version 2.*)";
    assert_eq!(error, expected);
}
