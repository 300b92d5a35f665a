//! The fields of fleet.yaml. Fleet drops any other, so this crate must too.

use Shape::{Flag, Integer, IntegerOrText, Kept, Lenient, List, Map, Record, Text, Values};

/// The type of a field. An empty string, list or map, `false` and `0` count as unset.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    Flag,
    Integer,
    IntegerOrText,
    /// Free-form Helm values.
    Values,
    List(&'static Shape),
    Map(&'static Shape),
    /// A map with fixed fields. They are listed in groups, so that records can share a group.
    Record(&'static [Fields]),
    /// A field whose empty value is kept, because it means something other than an absent field.
    Kept(&'static Shape),
    /// A string that is written even when it was left out.
    RequiredText,
    /// Anywhere inside this shape, a number or a boolean is accepted as a string. Fleet allows that
    /// in a few places only.
    Lenient(&'static Shape),
}

pub(super) type Fields = &'static [(&'static str, Shape)];

const TEXTS: Shape = List(&Text);
const TEXT_MAP: Shape = Map(&Text);

pub(super) const FLEET_YAML: Shape = Record(&[
    DEPLOYMENT,
    &[
        ("name", Text),
        ("labels", TEXT_MAP),
        ("annotations", TEXT_MAP),
        ("paused", Flag),
        ("rolloutStrategy", ROLLOUT),
        (
            "dependsOn",
            List(&Record(&[&[
                ("name", Text),
                ("selector", SELECTOR),
                ("acceptedStates", TEXTS),
            ]])),
        ),
        ("targetCustomizationMode", Text),
        (
            "targets",
            List(&Record(&[CLUSTERS, DEPLOYMENT, &[("doNotDeploy", Flag)]])),
        ),
        (
            "targetCustomizations",
            List(&Record(&[CUSTOMIZATION, DEPLOYMENT])),
        ),
        ("targetRestrictions", List(&Record(&[CLUSTERS]))),
        (
            "overrideTargets",
            Kept(&Lenient(&List(&Record(&[CLUSTERS])))),
        ),
        ("imageScans", List(&IMAGE_SCAN)),
        ("contentsId", Text),
        ("helmOpOptions", Record(&[])),
    ],
]);

/// The fields by which a target selects clusters. All that are set must match.
pub(crate) const CRITERIA: [&str; 4] = [
    "clusterName",
    "clusterSelector",
    "clusterGroup",
    "clusterGroupSelector",
];

const CLUSTERS: Fields = &[
    ("name", Text),
    ("clusterName", Text),
    ("clusterSelector", SELECTOR),
    ("clusterGroup", Text),
    ("clusterGroupSelector", SELECTOR),
];

const CUSTOMIZATION: Fields = &[
    ("name", Lenient(&Text)),
    ("clusterName", Lenient(&Text)),
    ("clusterSelector", Lenient(&SELECTOR)),
    ("clusterGroup", Lenient(&Text)),
    ("clusterGroupSelector", Lenient(&SELECTOR)),
    ("namespaceLabels", Lenient(&TEXT_MAP)),
    ("namespaceAnnotations", Lenient(&TEXT_MAP)),
    ("doNotDeploy", Flag),
];

const SELECTOR: Shape = Record(&[&[
    ("matchLabels", TEXT_MAP),
    (
        "matchExpressions",
        List(&Record(&[&[
            ("key", Shape::RequiredText),
            ("operator", Shape::RequiredText),
            ("values", TEXTS),
        ]])),
    ),
]]);

const ROLLOUT: Shape = Record(&[&[
    ("maxUnavailable", IntegerOrText),
    ("maxUnavailablePartitions", IntegerOrText),
    ("autoPartitionSize", IntegerOrText),
    ("autoPartitionThreshold", Kept(&Integer)),
    ("maxNew", Kept(&Integer)),
    (
        "partitions",
        List(&Record(&[CLUSTERS, &[("maxUnavailable", IntegerOrText)]])),
    ),
]]);

/// What the top level and each target can set.
const DEPLOYMENT: Fields = &[
    ("defaultNamespace", Text),
    ("namespace", Text),
    ("createNamespace", Kept(&Flag)),
    ("namespaceLabels", TEXT_MAP),
    ("namespaceAnnotations", TEXT_MAP),
    ("allowedTargetNamespaceSelector", SELECTOR),
    ("serviceAccount", Text),
    ("forceSyncGeneration", Integer),
    ("keepResources", Flag),
    ("deleteNamespace", Flag),
    ("deleteCRDResources", Flag),
    ("helm", Record(&[HELM_FIELDS])),
    ("kustomize", Record(&[&[("dir", Text)]])),
    ("yaml", Record(&[&[("overlays", TEXTS)]])),
    (
        "diff",
        Record(&[&[("comparePatches", List(&COMPARE_PATCH))]]),
    ),
    ("ignore", Record(&[&[("conditions", List(&TEXT_MAP))]])),
    (
        "correctDrift",
        Record(&[&[
            ("enabled", Flag),
            ("force", Flag),
            ("keepFailHistory", Flag),
        ]]),
    ),
    (
        "downstreamResources",
        List(&Record(&[&[("kind", Text), ("name", Text)]])),
    ),
    ("overwrites", List(&Record(&[OBJECT]))),
];

const OBJECT: Fields = &[("kind", Text), ("name", Text), ("namespace", Text)];

const COMPARE_PATCH: Shape = Record(&[
    OBJECT,
    &[
        ("apiVersion", Text),
        ("jsonPointers", TEXTS),
        (
            "operations",
            List(&Record(&[&[("op", Text), ("path", Text), ("value", Text)]])),
        ),
    ],
]);

pub(super) const HELM_FIELDS: Fields = &[
    ("chart", Text),
    ("repo", Text),
    ("version", Text),
    ("releaseName", Text),
    ("values", Values),
    ("valuesFiles", TEXTS),
    (
        "valuesFrom",
        List(&Record(&[&[
            ("configMapKeyRef", KEY_REF),
            ("secretKeyRef", KEY_REF),
        ]])),
    ),
    ("templateValues", TEXT_MAP),
    ("timeoutSeconds", Integer),
    ("maxHistory", Integer),
    ("force", Flag),
    ("takeOwnership", Flag),
    ("waitForJobs", Flag),
    ("atomic", Flag),
    ("disablePreProcess", Flag),
    ("disableDNS", Flag),
    ("skipSchemaValidation", Flag),
    ("disableDependencyUpdate", Flag),
];

const KEY_REF: Shape = Record(&[&[
    ("name", Shape::RequiredText),
    ("namespace", Text),
    ("key", Text),
]]);

const IMAGE_SCAN: Shape = Record(&[&[
    ("tagName", Text),
    ("gitrepoName", Text),
    ("image", Text),
    ("interval", Text),
    ("secretRef", Record(&[&[("name", Text)]])),
    ("suspend", Flag),
    (
        "policy",
        Record(&[&[
            (
                "semver",
                Kept(&Record(&[&[("range", Shape::RequiredText)]])),
            ),
            ("alphabetical", Kept(&Record(&[&[("order", Text)]]))),
        ]]),
    ),
]]);
