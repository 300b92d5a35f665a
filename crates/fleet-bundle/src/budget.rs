//! Counts what a build uses: time, entries, bytes read and memory.
//!
//! Memory is [held](Budget::hold) before it is allocated, by an estimate that errs upwards, and is
//! given back when the [`Scope`] around it ends.

use std::cell::{Cell, OnceCell};
use std::time::Instant;

use crate::limits::{ENTRIES, READ};
use crate::{Error, Place};

/// What one call may use.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Memory. A call that would need more fails with [`Error::OutOfMemory`] before it takes it.
    pub bytes: usize,
    /// A call that is still running at this time fails with [`Error::Timeout`].
    pub deadline: Instant,
}

pub(crate) struct Budget {
    bounds: Bounds,
    entries: Cell<usize>,
    bytes: Cell<usize>,
    held: Cell<usize>,
    ran_out_at: OnceCell<Place>,
    has_missed: Cell<bool>,
}

/// When dropped, releases all the memory that was held since it was created.
pub(crate) struct Scope<'a>(&'a Budget, usize);

impl Scope<'_> {
    /// Keeps the memory held until the enclosing scope ends.
    pub(crate) fn keep(mut self) {
        self.1 = self.0.held.get();
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.0.held.set(self.1);
    }
}

impl Budget {
    /// Runs `work` under a new budget. If it ran out of memory or met an unfetched file, that is
    /// the error, even if `work` ignored it and returned `Ok`.
    pub(crate) fn within<T>(
        bounds: Bounds,
        work: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let budget = Self::new(bounds);
        let result = work(&budget);
        match budget.ran_out_at.get() {
            Some(at) => Err(budget.out_of_memory(at.clone())),
            None if budget.has_missed() => Err(Error::NotFetched),
            None => result.and_then(|value| budget.check_time().map(|()| value)),
        }
    }

    fn new(bounds: Bounds) -> Self {
        Self {
            bounds,
            entries: Cell::new(0),
            bytes: Cell::new(0),
            held: Cell::new(0),
            ran_out_at: OnceCell::new(),
            has_missed: Cell::new(false),
        }
    }

    /// A separate budget with the time and memory that this one has left. What it spends does not
    /// count against this one's limits.
    pub(crate) fn beside(&self) -> Self {
        Self::new(Bounds {
            bytes: self.room(),
            ..self.bounds
        })
    }

    pub(crate) fn check_time(&self) -> Result<(), Error> {
        if Instant::now() >= self.bounds.deadline {
            return Err(Error::Timeout);
        }
        Ok(())
    }

    pub(crate) fn spend_entries(
        &self,
        count: usize,
        at: impl FnOnce() -> Place,
    ) -> Result<(), Error> {
        self.entries.update(|spent| spent.saturating_add(count));
        ENTRIES.check(self.entries.get(), at)?;
        self.check_time()
    }

    pub(crate) fn spend_bytes(
        &self,
        count: usize,
        at: impl FnOnce() -> Place,
    ) -> Result<(), Error> {
        self.bytes.update(|spent| spent.saturating_add(count));
        READ.check(self.bytes.get(), at)?;
        self.check_time()
    }

    /// The memory that is not held.
    pub(crate) fn room(&self) -> usize {
        self.bounds.bytes - self.held.get()
    }

    pub(crate) fn hold(&self, bytes: usize, at: impl FnOnce() -> Place) -> Result<(), Error> {
        if bytes > self.room() {
            return Err(self.out_of_memory(at()));
        }
        self.held.update(|held| held + bytes);
        Ok(())
    }

    pub(crate) fn release(&self, bytes: usize) {
        self.held.update(|held| held - bytes);
    }

    pub(crate) fn out_of_memory(&self, at: Place) -> Error {
        Error::OutOfMemory {
            at: self.ran_out_at.get_or_init(|| at).clone(),
            limit: self.bounds.bytes,
        }
    }

    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope(self, self.held.get())
    }

    /// Records that a file has not been fetched yet, and returns the error for that.
    pub(crate) fn miss(&self) -> Error {
        self.has_missed.set(true);
        Error::NotFetched
    }

    pub(crate) fn has_missed(&self) -> bool {
        self.has_missed.get()
    }

    #[cfg(any(test, feature = "fuzz"))]
    pub(crate) fn generous() -> Self {
        Self::new(Bounds::generous())
    }
}

#[cfg(any(test, feature = "fuzz"))]
impl Bounds {
    pub(crate) fn generous() -> Self {
        Self {
            bytes: 1 << 30,
            deadline: Instant::now() + std::time::Duration::from_hours(1),
        }
    }
}

/// Turns `NotFetched` into `None`. The caller can then go on and find the other missing files, so
/// that one request fetches them all.
pub(crate) fn if_fetched<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFetched) => Ok(None),
        result => result.map(Some),
    }
}
