//! The one rule for what an operator may overwrite or delete.
//!
//! **An existing object is the operator's only if the object itself shows it**: the operator, or
//! the controller that it replaces, made it, or it carries its owner's consent. A [`Claim`] names
//! the mark that shows this. Every write of an [`Applier`](crate::apply::Applier) and every
//! [`delete`] takes one, and asks [`Claim::permits`].
//!
//! A patch that adds one field which the object's own API offers to other writers, such as a
//! status or Flux's `requestedAt` annotation, overwrites nothing and needs no claim.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use kube::api::ObjectMeta;

use crate::error::ApiError;
use crate::objects::{self, Kind};

/// The mark that makes an existing object ours.
#[derive(Clone, Copy, Debug)]
pub enum Claim<'a> {
    /// Its controller reference has this UID.
    ControlledBy(&'a str),
    /// One of its owner references has this UID.
    OwnedBy(&'a str),
    /// One of its owner references is of this kind, whatever that owner's UID.
    OwnedByKind(&'a str),
    /// It has this label with this value, which we put on what we make.
    Labelled(&'a str, &'a str),
    /// This field manager has written to it. The object must have its managed fields.
    WrittenBy(&'a str),
    /// It has this annotation with this value, by which its owner consents.
    Consent(&'a str, &'a str),
    /// Its name is reserved for us, and the caller has checked that it holds nobody else's data.
    Named,
    /// Any of these.
    AnyOf(&'a [Claim<'a>]),
}

impl Claim<'_> {
    /// Whether we may overwrite or delete the object: it has the mark, and no other controller.
    pub fn permits(self, meta: &ObjectMeta) -> bool {
        let accepts_controller = |controller: &OwnerReference| match self {
            Self::ControlledBy(uid) | Self::OwnedBy(uid) => controller.uid == uid,
            Self::OwnedByKind(kind) => controller.kind == kind,
            // What we make may be controlled by something else that we make.
            Self::Labelled(..) => true,
            Self::AnyOf(claims) => claims.iter().any(|claim| claim.permits(meta)),
            Self::WrittenBy(_) | Self::Consent(..) | Self::Named => false,
        };
        self.covers(meta) && controller(meta).is_none_or(accepts_controller)
    }

    /// Whether the object has the mark. Before a write, ask [`permits`](Self::permits).
    pub fn covers(self, meta: &ObjectMeta) -> bool {
        let mut owners = meta.owner_references.iter().flatten();
        match self {
            Self::ControlledBy(uid) => controller(meta).is_some_and(|owner| owner.uid == uid),
            Self::OwnedBy(uid) => owners.any(|owner| owner.uid == uid),
            Self::OwnedByKind(kind) => owners.any(|owner| owner.kind == kind),
            Self::Labelled(label, value) => has(meta.labels.as_ref(), label, value),
            Self::WrittenBy(manager) => {
                let mut writers = meta.managed_fields.iter().flatten();
                writers.any(|writer| writer.manager.as_deref() == Some(manager))
            }
            Self::Consent(annotation, value) => has(meta.annotations.as_ref(), annotation, value),
            Self::Named => true,
            Self::AnyOf(claims) => claims.iter().any(|claim| claim.covers(meta)),
        }
    }
}

/// The owner that controls the object, if there is one.
pub fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = meta.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true))
}

/// The controller or else the first owner, as a message names it: `Deployment web`.
pub fn owner_name(meta: &ObjectMeta) -> Option<String> {
    let owner = controller(meta).or(meta.owner_references.as_ref()?.first())?;
    Some(format!("{} {}", owner.kind, owner.name))
}

/// Deletes exactly this object, if `claim` permits it and it is not already being deleted. Returns
/// whether it did. Its dependents are deleted in the background.
pub async fn delete<K: Kind>(
    client: &Client,
    meta: &ObjectMeta,
    claim: Claim<'_>,
) -> Result<bool, ApiError> {
    if !claim.permits(meta) || meta.deletion_timestamp.is_some() {
        return Ok(false);
    }
    objects::delete::<K>(client, meta).await
}

fn has(map: Option<&BTreeMap<String, String>>, key: &str, value: &str) -> bool {
    map.and_then(|map| map.get(key))
        .is_some_and(|set| set == value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const MARKS: [Claim<'static>; 5] = [
        Claim::OwnedBy("ours"),
        Claim::OwnedByKind("Widget"),
        Claim::WrittenBy("us"),
        Claim::Consent("consent", "yes"),
        Claim::Labelled("made-by", "us"),
    ];

    fn owner(kind: &str, uid: &str, controller: bool) -> Value {
        json!({"apiVersion": "x/v1", "kind": kind, "name": "a", "uid": uid, "controller": controller})
    }

    fn marked(owners: &[Value]) -> ObjectMeta {
        serde_json::from_value(json!({
            "labels": {"made-by": "us"},
            "annotations": {"consent": "yes"},
            "managedFields": [{"manager": "us"}],
            "ownerReferences": owners,
        }))
        .unwrap()
    }

    #[test]
    fn an_object_with_someone_elses_marks_is_not_ours() {
        let theirs: ObjectMeta = serde_json::from_value(json!({
            "labels": {"made-by": "them", "consent": "yes"},
            "annotations": {"consent": "no", "made-by": "us"},
            "managedFields": [{"manager": "them"}],
            "ownerReferences": [owner("Gadget", "theirs", false)],
        }))
        .unwrap();
        for meta in [theirs, ObjectMeta::default()] {
            assert!(!Claim::AnyOf(&MARKS).permits(&meta), "{meta:?}");
        }
    }

    #[test]
    fn each_mark_suffices_while_nobody_else_controls_the_object() {
        let shared = marked(&[owner("Widget", "ours", false), owner("Gadget", "b", false)]);
        for claim in MARKS {
            assert!(claim.permits(&shared), "{claim:?}");
        }
        assert!(!Claim::ControlledBy("ours").permits(&shared));
        let controlled = marked(&[owner("Widget", "ours", true)]);
        for claim in [Claim::ControlledBy("ours"), MARKS[0], MARKS[1]] {
            assert!(claim.permits(&controlled), "{claim:?}");
        }
    }

    #[test]
    fn another_controller_outweighs_every_mark_but_our_label() {
        let adopted = marked(&[owner("Widget", "ours", false), owner("Gadget", "b", true)]);
        assert!(!Claim::AnyOf(&MARKS[..4]).permits(&adopted));
        assert!(!Claim::Named.permits(&adopted));
        assert!(Claim::AnyOf(&MARKS).permits(&adopted));
    }
}
