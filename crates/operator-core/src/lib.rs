//! What every Quintet operator needs around its reconciler.
