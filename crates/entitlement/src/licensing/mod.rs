//! Runs the operator with the customer's [licence](mod@crate::license) as the source of the token.

mod reconcile;

use std::time::Duration;

use anyhow::{Result, ensure};
use operator_core::Key;

pub use self::reconcile::Licensing;
use crate::args::{Args, MarketplaceType};
use crate::license::Keys;

/// The settings for licences, checked.
pub struct Settings {
    keys: Keys,
    /// The customer's Secret.
    pub secret: Key,
    grace: Duration,
}

impl Settings {
    /// `None` for another kind of vendor.
    pub fn from_args(args: &Args) -> Result<Option<Self>> {
        let has_keys = !args.license_public_key_file.is_empty();
        if args.marketplace_type() != MarketplaceType::License {
            let is_unset =
                !has_keys && args.license_secret.is_none() && args.license_grace.is_none();
            ensure!(
                is_unset,
                "the --license-* settings need MARKETPLACE_TYPE=license"
            );
            return Ok(None);
        }
        ensure!(
            has_keys,
            "MARKETPLACE_TYPE=license needs --license-public-key-file"
        );
        ensure!(
            args.aws_product_code.is_none()
                && args.aws_public_key_file.is_none()
                && !args.register_on_start,
            "the --aws-* settings and --register-on-start have no meaning with MARKETPLACE_TYPE=license"
        );
        let name = args
            .license_secret
            .clone()
            .unwrap_or(format!("{}-license", args.manager_name));
        Ok(Some(Self {
            keys: Keys::read(&args.license_public_key_file)?,
            secret: Key::new(&args.namespace, name),
            grace: args.license_grace.unwrap_or_default(),
        }))
    }
}
