//! The room that is left in a status.

use serde::Serialize;

/// The bytes of JSON that the status may still grow by.
pub struct Budget(pub usize);

impl Budget {
    /// Takes `bytes` if that many are left.
    pub fn spend(&mut self, bytes: usize) -> bool {
        let left = self.0.checked_sub(bytes);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }

    /// Takes the room for one element of a list.
    pub fn spend_on(&mut self, value: &impl Serialize) -> bool {
        self.spend(size(value) + 1)
    }
}

pub fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
