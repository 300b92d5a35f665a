//! Serves signed Git push webhooks.
