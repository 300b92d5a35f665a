//! Kinds of object, for [`Api`](crate::Api). Declare any other with [`Kind::new`].

/// An API version and a kind. The rest is discovered from the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    /// Such as `apps/v1`.
    pub api_version: &'static str,
    /// Such as `Deployment`.
    pub kind: &'static str,
}

impl Kind {
    /// Names a kind.
    pub const fn new(api_version: &'static str, kind: &'static str) -> Self {
        Self { api_version, kind }
    }
}

macro_rules! kinds {
    ($($constant:ident = $api_version:literal $kind:literal;)*) => {$(
        #[doc = concat!("`", $kind, "` in `", $api_version, "`.")]
        pub const $constant: Kind = Kind::new($api_version, $kind);
    )*};
}

kinds! {
    BARE_METAL_HOST = "metal3.io/v1alpha1" "BareMetalHost";
    BUNDLE = "fleet.cattle.io/v1alpha1" "Bundle";
    IMAGE_SCAN = "fleet.cattle.io/v1alpha1" "ImageScan";
    BUNDLE_DEPLOYMENT = "fleet.cattle.io/v1alpha1" "BundleDeployment";
    CLUSTER_ROLE = "rbac.authorization.k8s.io/v1" "ClusterRole";
    CLUSTER_ROLE_BINDING = "rbac.authorization.k8s.io/v1" "ClusterRoleBinding";
    CONFIG_MAP = "v1" "ConfigMap";
    CRD = "apiextensions.k8s.io/v1" "CustomResourceDefinition";
    DAEMON_SET = "apps/v1" "DaemonSet";
    DEPLOYMENT = "apps/v1" "Deployment";
    EVENT = "events.k8s.io/v1" "Event";
    GIT_RECEIVER = "configbutler.ai/v1alpha3" "GitReceiver";
    GIT_REPO = "fleet.cattle.io/v1alpha1" "GitRepo";
    INGRESS = "networking.k8s.io/v1" "Ingress";
    IRONIC = "ironic.metal3.io/v1alpha1" "Ironic";
    JOB = "batch/v1" "Job";
    LEASE = "coordination.k8s.io/v1" "Lease";
    NAMESPACE = "v1" "Namespace";
    POD = "v1" "Pod";
    ROLE = "rbac.authorization.k8s.io/v1" "Role";
    ROLE_BINDING = "rbac.authorization.k8s.io/v1" "RoleBinding";
    SECRET = "v1" "Secret";
    SERVICE = "v1" "Service";
    SERVICE_ACCOUNT = "v1" "ServiceAccount";
}
