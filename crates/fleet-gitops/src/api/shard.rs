//! The split of GitRepos between operators.

use kube::api::ObjectMeta;

use super::keys;

/// Which GitRepos this process handles.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shard(pub String);

impl Shard {
    pub fn owns(&self, meta: &ObjectMeta) -> bool {
        let labels = meta.labels.as_ref();
        self.is(labels.and_then(|labels| labels.get(keys::SHARD)))
    }

    /// Whether an object with this shard label is ours.
    pub fn is(&self, label: Option<&String>) -> bool {
        match label {
            Some(id) => !self.0.is_empty() && *id == self.0,
            None => self.0.is_empty(),
        }
    }

    /// `name`, followed by the shard's id if it has one.
    pub fn qualify(&self, name: &str) -> String {
        match self.0.as_str() {
            "" => name.to_owned(),
            id => format!("{name}-{id}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gitrepo_belongs_to_at_most_one_shard() {
        let labelled = ObjectMeta {
            labels: Some([(keys::SHARD.into(), "east".into())].into()),
            ..ObjectMeta::default()
        };
        let owned =
            |id: &str| [&ObjectMeta::default(), &labelled].map(|meta| Shard(id.into()).owns(meta));
        assert_eq!(owned(""), [true, false]);
        assert_eq!(owned("east"), [false, true]);
        assert_eq!(owned("west"), [false, false]);
    }
}
