//! Keeps a list's pages small in bytes. The API server counts them in objects, of any size.

use std::collections::HashMap;
use std::sync::Arc;

use http::{Method, Request, Uri};
use parking_lot::Mutex;

/// Several times the largest object that etcd stores.
pub(crate) const MAX_PAGE_BYTES: usize = 8 * 1024 * 1024;

/// A reduced page size for each list path whose full-sized pages had too many bytes.
#[derive(Clone, Default)]
pub(crate) struct PageSizes(Arc<Mutex<HashMap<String, u32>>>);

/// A request for one page of a list.
pub(crate) struct Page {
    sizes: PageSizes,
    path: String,
    /// The query's parameters, except `limit`.
    query: Vec<String>,
    asked: u32,
    limit: u32,
}

impl PageSizes {
    pub(crate) fn page<B>(&self, request: &Request<B>) -> Option<Page> {
        let uri = Some(request.uri()).filter(|_| request.method() == Method::GET)?;
        let pairs = uri.query()?.split('&').map(str::to_owned);
        let (limits, query): (Vec<_>, _) = pairs.partition(|pair| pair.starts_with("limit="));
        let asked: u32 = limits.first()?.strip_prefix("limit=")?.parse().ok()?;
        let known = self.0.lock().get(uri.path()).copied();
        Some(Page {
            sizes: self.clone(),
            path: uri.path().to_owned(),
            query,
            asked,
            limit: known.unwrap_or(asked).min(asked),
        })
    }
}

impl Page {
    pub(crate) fn uri(&self) -> Result<Uri, http::uri::InvalidUri> {
        format!(
            "{}?{}&limit={}",
            self.path,
            self.query.join("&"),
            self.limit
        )
        .parse()
    }

    /// Asks for fewer objects, after an answer over [`MAX_PAGE_BYTES`]. Returns `false` if the page
    /// was down to one object already.
    pub(crate) fn shrink(&mut self) -> bool {
        let can_shrink = self.limit > 1;
        self.limit = self.limit.div_ceil(5);
        can_shrink
    }

    /// Chooses the size of the next page by that of this one.
    pub(crate) fn received(self, bytes: usize) {
        let factor = if bytes < MAX_PAGE_BYTES / 4 { 2 } else { 1 };
        let (next, mut sizes) = (self.limit.saturating_mul(factor), self.sizes.0.lock());
        if next < self.asked {
            sizes.insert(self.path, next);
        } else {
            sizes.remove(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_shrink_for_large_objects_and_grow_back_for_small_ones() {
        let sizes = PageSizes::default();
        let page = || {
            sizes
                .page(&Request::get("/a?limit=100&continue=x").body(()).unwrap())
                .unwrap()
        };
        let mut first = page();
        assert!(first.shrink() && first.shrink());
        first.received(MAX_PAGE_BYTES / 2);
        assert_eq!(page().uri().unwrap(), "/a?continue=x&limit=4");
        let limits = [(); 6].map(|()| {
            page().received(1);
            page().limit
        });
        assert_eq!(limits, [8, 16, 32, 64, 100, 100]);
        assert!(
            sizes
                .page(&Request::get("/a?watch=true").body(()).unwrap())
                .is_none()
        );
    }
}
