//! The programs that tests and `dev` run, and where each comes from.

use super::{Conda, GoBuild, Program, Release};

const KUBERNETES_SERVER: Conda = Conda {
    package: "kubernetes-server",
    version: "1.34.3",
};
const KUBERNETES_RELEASE: Release = Release {
    url: "https://dl.k8s.io/release/v1.34.3/bin/{os}/{arch}/{name}",
    checksums: "https://dl.k8s.io/release/v1.34.3/bin/{os}/{arch}/{name}.sha256",
};

/// The Kubernetes API server.
pub const KUBE_APISERVER: Program = Program {
    name: "kube-apiserver",
    version_args: &["--version"],
    accepted_version: "v1.34.",
    conda: Some(KUBERNETES_SERVER),
    go: None,
    release: Some(KUBERNETES_RELEASE),
    cargo: None,
};

/// The Kubernetes controller manager.
pub const KUBE_CONTROLLER_MANAGER: Program = Program {
    name: "kube-controller-manager",
    ..KUBE_APISERVER
};

/// The Kubernetes command line, which also renders kustomizations.
pub const KUBECTL: Program = Program {
    name: "kubectl",
    version_args: &["version", "--client"],
    conda: Some(Conda {
        package: "kubernetes-client",
        version: "1.34.3",
    }),
    ..KUBE_APISERVER
};

/// The API server's storage, of the series that Kubernetes 1.34 comes with. conda-forge stops at
/// 3.4.16.
pub const ETCD: Program = Program {
    name: "etcd",
    version_args: &["--version"],
    accepted_version: "etcd Version: 3.6.",
    conda: None,
    go: Some(GoBuild {
        package: "go.etcd.io/etcd/server/v3",
        version: "v3.6.4",
        replace: &[],
    }),
    release: Some(Release {
        url: "https://github.com/etcd-io/etcd/releases/download/v3.6.4/etcd-v3.6.4-{os}-{arch}.tar.gz",
        checksums: "https://github.com/etcd-io/etcd/releases/download/v3.6.4/SHA256SUMS",
    }),
    cargo: None,
};

/// Jaeger 2.12. Its Go module carries the tag of the last 1.x line: v1.75.0 is the same commit.
pub const JAEGER: Program = Program {
    name: "jaeger",
    version_args: &["version"],
    accepted_version: "v2.12.",
    conda: None,
    go: Some(GoBuild {
        package: "github.com/jaegertracing/jaeger/cmd/jaeger",
        version: "v1.75.0",
        replace: &["github.com/Shopify/sarama=github.com/Shopify/sarama@v1.33.0"],
    }),
    release: Some(Release {
        url: "https://github.com/jaegertracing/jaeger/releases/download/v1.75.0/jaeger-2.12.0-{os}-{arch}.tar.gz",
        checksums: "https://github.com/jaegertracing/jaeger/releases/download/v1.75.0/jaeger-2.12.0.sha256sum.txt",
    }),
    cargo: None,
};

/// Jaeger 1.31, which takes no OTLP. It lends its UI to a [`JAEGER`] built with Go, which has none.
pub const JAEGER_WITH_UI: Program = Program {
    name: "jaeger-all-in-one",
    version_args: &["version"],
    accepted_version: "1.31.",
    conda: Some(Conda {
        package: "jaeger-all-in-one",
        version: "1.31.0",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// Git, with `git http-backend`.
pub const GIT: Program = Program {
    name: "git",
    version_args: &["--version"],
    accepted_version: "git version 2.",
    conda: Some(Conda {
        package: "git",
        version: "2.56.0",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// Gitea, a real Git host.
pub const GITEA: Program = Program {
    name: "gitea",
    version_args: &["--version"],
    accepted_version: "1.25.",
    conda: Some(Conda {
        package: "gitea",
        version: "1.25.5",
    }),
    go: None,
    release: Some(Release {
        url: "https://dl.gitea.com/gitea/1.25.5/gitea-1.25.5-{os}-{arch}",
        checksums: "https://dl.gitea.com/gitea/1.25.5/gitea-1.25.5-{os}-{arch}.sha256",
    }),
    cargo: None,
};

/// OpenSSH's server.
pub const SSHD: Program = Program {
    name: "sshd",
    version_args: &["-V"],
    accepted_version: "OpenSSH_",
    conda: Some(Conda {
        package: "openssh",
        version: "10.5p1",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// OpenSSH's key generator. It cannot print a version, so any will do.
pub const SSH_KEYGEN: Program = Program {
    name: "ssh-keygen",
    version_args: &[],
    accepted_version: "",
    ..SSHD
};

/// OpenSSL, to make test certificates. Later releases can no longer sign X.509 version 1
/// certificates.
pub const OPENSSL: Program = Program {
    name: "openssl",
    version_args: &["version"],
    accepted_version: "OpenSSL 3.0.",
    conda: Some(Conda {
        package: "openssl",
        version: "3.0.8",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// Checks the dependencies' licences and sources.
pub const CARGO_DENY: Program = Program {
    name: "cargo-deny",
    version_args: &["--version"],
    accepted_version: "cargo-deny 0.19.",
    conda: Some(Conda {
        package: "cargo-deny",
        version: "0.19.0",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// The Kubernetes scheduler.
pub const KUBE_SCHEDULER: Program = Program {
    name: "kube-scheduler",
    ..KUBE_APISERVER
};

/// The node agent. Later releases refuse cgroup v1 and Debian 12's containerd.
pub const KUBELET: Program = Program {
    name: "kubelet",
    conda: Some(Conda {
        package: "kubernetes-node",
        version: "1.34.3",
    }),
    ..KUBE_APISERVER
};

/// Routes Services on the node.
pub const KUBE_PROXY: Program = Program {
    name: "kube-proxy",
    ..KUBELET
};

/// The node's DNS server.
pub const COREDNS: Program = Program {
    name: "coredns",
    version_args: &["-version"],
    accepted_version: "CoreDNS-1.8.",
    conda: Some(Conda {
        package: "coredns",
        version: "1.8.4",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// A JSON Schema validator.
pub const CHECK_JSONSCHEMA: Program = Program {
    name: "check-jsonschema",
    version_args: &["--version"],
    accepted_version: "version 0.",
    conda: Some(Conda {
        package: "check-jsonschema",
        version: "0.35.0",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// Renders and installs the chart.
pub const HELM: Program = Program {
    name: "helm",
    version_args: &["version", "--short"],
    accepted_version: "v4.",
    conda: Some(Conda {
        package: "kubernetes-helm",
        version: "4.2.0",
    }),
    go: None,
    release: Some(Release {
        url: "https://get.helm.sh/helm-v4.2.0-{os}-{arch}.tar.gz",
        checksums: "https://get.helm.sh/helm-v4.2.0-{os}-{arch}.tar.gz.sha256sum",
    }),
    cargo: None,
};

/// A real Prometheus, to scrape the operators on the node.
pub const PROMETHEUS: Program = Program {
    name: "prometheus",
    version_args: &["--version"],
    accepted_version: "version 2.",
    conda: Some(Conda {
        package: "prometheus",
        version: "2.34.0",
    }),
    go: None,
    release: Some(Release {
        url: "https://github.com/prometheus/prometheus/releases/download/v2.34.0/prometheus-2.34.0.{os}-{arch}.tar.gz",
        checksums: "https://github.com/prometheus/prometheus/releases/download/v2.34.0/sha256sums.txt",
    }),
    cargo: None,
};

/// Prometheus's rule checker, on a system other than Debian.
pub const PROMTOOL: Program = Program {
    name: "promtool",
    accepted_version: "promtool, version",
    conda: None,
    ..PROMETHEUS
};

/// Builds a binary that carries the list of its dependencies.
pub const CARGO_AUDITABLE: Program = Program {
    name: "cargo-auditable",
    version_args: &[],
    accepted_version: "",
    conda: None,
    go: None,
    release: None,
    cargo: Some("0.7.7"),
};

/// `gpg`, to sign commits as people do.
pub const GPG: Program = Program {
    name: "gpg",
    version_args: &["--version"],
    accepted_version: "(GnuPG) 2.",
    conda: Some(Conda {
        package: "gnupg",
        version: "2.5.18",
    }),
    go: None,
    release: None,
    cargo: None,
};

/// Another implementation of JWT, to check licences against.
pub const JWT: Program = Program {
    name: "jwt",
    version_args: &["-help"],
    accepted_version: "path to token to sign",
    conda: None,
    go: Some(GoBuild {
        package: "github.com/golang-jwt/jwt/v5/cmd/jwt",
        version: "v5.3.1",
        replace: &[],
    }),
    release: None,
    cargo: None,
};
