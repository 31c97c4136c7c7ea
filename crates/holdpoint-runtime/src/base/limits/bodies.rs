//! The memory for requests' bodies, from their first byte until their thread has taken them.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::class::RequestClass;

/// A lower `max_body` does not lower the other limits.
const LEAST_SCALE: usize = 32 << 20;

/// Up to here an upload takes no more than its connection does, so stalled ones cannot keep it out.
const FREE_UPLOAD_BYTES: usize = 16 << 10;
/// How large a connection's own buffer grows.
const CONNECTION_BUFFER_BYTES: usize = 512 << 10;

/// Only small bodies that have arrived may use the last of the memory, and only decisions its second half.
const RESERVE: usize = 32 << 20;
const SMALL_COST: usize = 1 << 20;

/// All that callers who have not signed in may take together. The costliest body and the reserve still fit beside it.
const STRANGERS_SHARE: usize = 16 << 20;

/// A body that cost more stays counted while its thread has it in memory.
const LASTING_COST: usize = 32 << 20;

/// The semaphore counts in these, since it takes 32 bits at a time.
const UNIT: usize = 1 << 10;

/// How heavy clients may make a thread. It is in memory whole, and an export or a model request copies it.
pub(crate) fn max_thread_weight(max_body: usize) -> usize {
    (max_body.max(LEAST_SCALE) / 2).saturating_mul(3)
}

/// How large one kind of body may be, and what it costs.
#[derive(Clone, Copy, Debug)]
pub struct BodyLimit {
    /// In bytes.
    pub size: usize,
    /// See [`holdpoint_core::weight`].
    pub weight: usize,
    /// How many times its size or its weight it takes at most, on its way to the store and the model.
    copies: (usize, usize),
}

impl BodyLimit {
    /// For any request but an import.
    pub fn of_request(max_body: usize) -> Self {
        Self { size: max_body, weight: (max_body.max(LEAST_SCALE) / 4).saturating_mul(5), copies: (10, 8) }
    }

    /// An export has all of a thread's requests and results, but is copied less often.
    pub fn of_import(max_body: usize) -> Self {
        let scale = max_body.max(LEAST_SCALE);
        // Below that scale, memory allows more.
        let size = max_body.saturating_mul(8).min((scale / 2).saturating_mul(3));
        Self { size, weight: scale.saturating_mul(3), copies: (7, 3) }
    }

    /// A form is not weighed, since only its fields are copied.
    pub fn of_form(size: usize) -> Self {
        Self { size, weight: size, copies: (2, 2) }
    }

    /// Room for the costliest body, the reserve, and some others beside them.
    pub(crate) fn least_memory(max_body: usize) -> usize {
        max_body.max(LEAST_SCALE).saturating_mul(12)
    }

    fn cost(&self, size: usize, weight: usize) -> usize {
        size.saturating_mul(self.copies.0).max(weight.saturating_mul(self.copies.1))
    }
}

/// Why a body is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overrun {
    /// It is larger than its limit.
    Size,
    /// It is heavier than its limit.
    Weight,
    /// Other bodies have the memory that it needs.
    Memory,
}

/// The memory that all bodies share.
#[derive(Debug)]
pub struct BodyMemory {
    all: Arc<Semaphore>,
    of_strangers: Arc<Semaphore>,
}

/// One body's part of it, which is free again once every clone is dropped.
#[derive(Clone, Debug)]
pub struct Charge(Arc<Mutex<Account>>);

#[derive(Debug)]
struct Account {
    memory: Arc<Semaphore>,
    class: RequestClass,
    taken: Option<OwnedSemaphorePermit>,
    weight: usize,
    /// A stranger's body counts against the strangers' share too.
    share: Option<Box<Account>>,
}

impl BodyMemory {
    pub(super) fn new(bytes: usize) -> Self {
        let memory = |bytes| Arc::new(Semaphore::new(bytes / UNIT));
        Self { all: memory(bytes), of_strangers: memory(STRANGERS_SHARE) }
    }

    /// A charge of nothing yet.
    pub fn open(&self, class: RequestClass) -> Charge {
        Charge(Arc::new(Mutex::new(Account::new(&self.all, class))))
    }

    /// The same, for a caller who has not signed in.
    pub fn open_for_stranger(&self) -> Charge {
        let share = Some(Account::new(&self.of_strangers, RequestClass::Work).into());
        Charge(Arc::new(Mutex::new(Account { share, ..Account::new(&self.all, RequestClass::Work) })))
    }
}

impl Charge {
    /// Takes room to receive this many bytes in all, but only while there is room to parse them too.
    ///
    /// So stalled uploads always leave room for smaller ones.
    pub fn receive(&self, size: usize, limit: &BodyLimit) -> Result<(), Overrun> {
        if size > limit.size {
            return Err(Overrun::Size);
        }
        if size <= FREE_UPLOAD_BYTES {
            return Ok(());
        }
        let cost = size + size.min(CONNECTION_BUFFER_BYTES);
        self.0.lock().grow(cost, RESERVE + limit.cost(size, size).saturating_sub(cost))
    }

    /// Takes room to parse more JSON for a body of this size: its own, or some that it brings in.
    pub fn add_weight(&self, weight: usize, size: usize, limit: &BodyLimit) -> Result<(), Overrun> {
        let mut account = self.0.lock();
        account.weight = account.weight.saturating_add(weight);
        if account.weight > limit.weight {
            return Err(Overrun::Weight);
        }
        let cost = limit.cost(size, account.weight);
        let to_leave = match account.class {
            _ if cost > SMALL_COST => RESERVE,
            RequestClass::Decision => 0,
            RequestClass::Work | RequestClass::Review | RequestClass::Turn => RESERVE / 2,
        };
        account.grow(cost, to_leave)
    }

    /// Gives back what only the parsed body needed. Four copies in ten stay, for the thread and its model request.
    pub fn hand_over(&self) {
        let taken = &mut self.0.lock().taken;
        let lasting = taken.take().filter(|taken| taken.num_permits() > LASTING_COST / UNIT);
        *taken = lasting.and_then(|mut lasting| lasting.split(lasting.num_permits() / 5 * 2));
    }
}

impl Account {
    fn new(memory: &Arc<Semaphore>, class: RequestClass) -> Self {
        Self { memory: memory.clone(), class, taken: None, weight: 0, share: None }
    }

    fn grow(&mut self, cost: usize, to_leave: usize) -> Result<(), Overrun> {
        if let Some(share) = &mut self.share {
            share.grow(cost, 0)?;
        }
        let more =
            cost.div_ceil(UNIT).saturating_sub(self.taken.as_ref().map_or(0, |taken| taken.num_permits()));
        if more == 0 {
            return Ok(());
        }
        let fits = self.memory.available_permits() >= more + to_leave / UNIT;
        let more = u32::try_from(more).ok().filter(|_| fits);
        let added = more.and_then(|more| self.memory.clone().try_acquire_many_owned(more).ok());
        let added = added.ok_or(Overrun::Memory)?;
        match &mut self.taken {
            Some(taken) => taken.merge(added),
            None => self.taken = Some(added),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_leave_room_for_the_costliest_body() {
        let (memory, form) = (BodyMemory::new(BodyLimit::least_memory(0)), BodyLimit::of_form(512 << 10));
        let admit = || Some(memory.open_for_stranger()).filter(|it| it.receive(form.size, &form).is_ok());
        let flood = Vec::from_iter(std::iter::from_fn(admit));

        let limit = BodyLimit::of_request(LEAST_SCALE);
        assert_eq!(flood.len(), 16);
        assert_eq!(memory.open(RequestClass::Work).add_weight(limit.weight, limit.size, &limit), Ok(()));
        drop(flood);
        assert!(admit().is_some());
    }

    #[test]
    fn no_flood_of_work_keeps_a_small_decision_out() {
        let memory = BodyMemory::new(BodyLimit::least_memory(0));
        let limit = BodyLimit::of_request(LEAST_SCALE);
        let mut flood = Vec::new();
        for size in (8..=25).rev().map(|power| 1 << power) {
            let admit = || {
                let charge = memory.open(RequestClass::Work);
                let taken = match size > FREE_UPLOAD_BYTES {
                    true => charge.receive(size, &limit),
                    false => charge.add_weight(size, size, &limit),
                };
                taken.ok().map(|()| charge)
            };
            flood.extend(std::iter::from_fn(admit));
        }

        let decision = memory.open(RequestClass::Decision);
        assert_eq!(decision.receive(4000, &limit).and(decision.add_weight(20_000, 4000, &limit)), Ok(()));
        drop((flood, decision));
        assert_eq!(memory.open(RequestClass::Work).add_weight(limit.weight, limit.size, &limit), Ok(()));
    }
}
