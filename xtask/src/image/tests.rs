use std::io::Read;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use super::*;

/// Packs a small dynamically linked program as if it were an operator.
async fn archive() -> Vec<u8> {
    let options = Options {
        registry: Some("registry.example.com/team/".into()),
        tag: Some(super::tag("rc-1").unwrap()),
        debug: true,
        ..Options::default()
    };
    let package = json!({"name": "app", "version": "1.2.3", "license": "Apache-2.0"});
    let origin = Origin {
        created: Timestamp::from_second(86_400).unwrap(),
        revision: Some("abc".into()),
    };
    let image = assemble(&options, &package, &origin, Path::new("/bin/true"), b"pem");
    let scratch = Scratch::new().unwrap();
    let file = scratch.unique("image.tar");
    image.await.unwrap().write(&file).unwrap();
    fs::read(file).unwrap()
}

/// The regular files of a tar archive, none of which may show when or by whom it was made.
fn files(tar: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(tar).entries().unwrap() {
        let mut entry = entry.unwrap();
        let header = entry.header();
        assert_eq!((header.mtime().unwrap(), header.uid().unwrap()), (0, 0));
        if header.entry_type().is_file() {
            let mut content = Vec::new();
            entry.read_to_end(&mut content).unwrap();
            files.insert(entry.path().unwrap().display().to_string(), content);
        }
    }
    files
}

#[tokio::test]
async fn packing_twice_gives_the_same_bytes() {
    let (first, second) = (archive().await, archive().await);
    assert!(first == second, "the archives differ");
}

#[tokio::test]
async fn an_image_holds_the_program_its_libraries_and_roots_and_no_more() {
    let archive = files(&archive().await);
    let blob = |descriptor: &Value| {
        let name = descriptor.text("/digest").replace(':', "/");
        let content = &archive[&format!("blobs/{name}")];
        assert!(name.ends_with(&hex::encode(digest(&SHA256, content))));
        assert_eq!(descriptor["size"], content.len());
        content.as_slice()
    };
    let parse = |content| serde_json::from_slice::<Value>(content).unwrap();
    let entry = &parse(&archive["index.json"])["manifests"][0];
    let name = &entry["annotations"]["io.containerd.image.name"];
    assert_eq!(name, "registry.example.com/team/app:rc-1");
    let manifest = parse(blob(entry));

    let config = &parse(blob(&manifest["config"]))["config"];
    assert_eq!(config["User"], "65532:65532");
    assert_eq!(config["Entrypoint"], json!(["/usr/local/bin/app"]));
    let labels = json!({
        "org.opencontainers.image.title": "app",
        "org.opencontainers.image.version": "1.2.3",
        "org.opencontainers.image.licenses": "Apache-2.0",
        "org.opencontainers.image.created": "1970-01-02T00:00:00Z",
        "org.opencontainers.image.revision": "abc",
    });
    assert_eq!(config["Labels"], labels);

    let layers = manifest.items("/layers").iter();
    let (libraries, others): (Vec<_>, Vec<_>) = layers
        .flat_map(|layer| files(blob(layer)).into_keys())
        .partition(|path| path.contains(".so."));
    assert!(libraries.iter().any(|path| path.ends_with("/libc.so.6")));
    let expected = [
        "etc/group",
        "etc/nsswitch.conf",
        "etc/passwd",
        "etc/ssl/certs/ca-certificates.crt",
        "usr/local/bin/app",
    ];
    assert_eq!(others, expected);
}

#[tokio::test]
async fn a_release_binary_without_its_list_of_dependencies_is_refused() {
    let package = json!({"name": "app", "version": "1.2.3"});
    let origin = Origin {
        created: Timestamp::UNIX_EPOCH,
        revision: None,
    };
    let options = Options::default();
    let image = assemble(&options, &package, &origin, Path::new("/bin/true"), b"pem").await;
    let problem = image.err().unwrap().to_string();
    assert_eq!(problem, "app lacks its list of dependencies");
}
