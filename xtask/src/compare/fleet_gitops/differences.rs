//! Where ours is meant to differ. `docs/fleet-gitops-compatibility.md` gives the reasons.

use crate::compare::allowed::Allowed;

pub const ALL: &[Allowed] = &[];
