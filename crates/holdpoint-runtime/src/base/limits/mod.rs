//! How much one process takes on. A caller's scope refuses work by these, and the embedding program's does not.

mod bodies;
mod cache;
mod caller_slots;
mod class;
mod per_sender;
mod rate;
mod replies;
mod slots;

use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

pub(crate) use self::bodies::max_thread_weight;
pub use self::bodies::{BodyLimit, BodyMemory, Charge, Overrun};
pub(crate) use self::cache::Cache;
pub(crate) use self::caller_slots::CallerSlot;
use self::caller_slots::CallerSlots;
pub use self::class::RequestClass;
pub(crate) use self::per_sender::PerSender;
use self::rate::Rate;
pub(crate) use self::replies::{Excess, MAX_REPLY_BYTES, Meter};
pub use self::slots::Slot;
pub(crate) use self::slots::{Reservation, Slots};
use super::caller::Caller;

/// The least rate at which a principal may look at holds, and answer them.
const LEAST_RATE_FOR_PEOPLE: u32 = 100;

const WRONG_GUESSES_PER_SECOND: u32 = 10;

/// The `[limits]` table.
#[derive(Clone, Copy, Debug)]
pub struct LimitSettings {
    /// How many threads may have work under way.
    pub runs: u32,
    /// How many clients may wait on a stream or for a response.
    pub followers: u32,
    /// How many requests one principal may make in a second.
    pub requests_per_second: u32,
    /// How many open holds one principal's outside calls may have.
    pub holds_per_caller: u32,
    /// How many of one principal's requests may wait for its outside calls.
    pub waiting_per_caller: u32,
    /// How long an outside call's approval or result waits for its caller.
    pub claim_window: Duration,
    /// How long a connection may take to bring the head of its next request.
    pub head_timeout: Duration,
    /// How long a request's body may take to arrive.
    pub body_timeout: Duration,
    /// How many bytes requests' bodies may take together, while they arrive and are parsed.
    pub body_memory: usize,
    /// How long a WebSocket takes new requests.
    pub socket_lifetime: Duration,
}

/// The limit that a request has met, and its value.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Overload {
    #[error("too many requests (`limits.requests_per_second` is {limit})")]
    Rate { limit: u32, wait: Duration },
    #[error("too many runs are under way (`limits.runs` is {0})")]
    Runs(u32),
    #[error("too many streams are open (`limits.followers` is {0})")]
    Followers(u32),
    #[error("too many of this caller's calls wait for a person already (`limits.holds_per_caller` is {0})")]
    Holds(u32),
    #[error("too many of this caller's requests are waiting (`limits.waiting_per_caller` is {0})")]
    Waiting(u32),
}

/// What is in use of each limit.
#[derive(Debug)]
pub struct Limits {
    pub settings: LimitSettings,
    /// One for each thread that this process works on, or is about to.
    pub(crate) runs: Slots,
    /// One for each open stream, and each request that waits for a response.
    pub(crate) followers: Slots,
    /// What bodies take of `body_memory`.
    pub bodies: BodyMemory,
    rate: Rate,
    waiting: CallerSlots,
}

impl Limits {
    pub(crate) fn new(settings: LimitSettings) -> Self {
        let (runs, followers) = (Slots::new(settings.runs), Slots::new(settings.followers));
        let (bodies, waiting) = (BodyMemory::new(settings.body_memory), CallerSlots::default());
        Self { settings, runs, followers, bodies, rate: Rate::new(), waiting }
    }

    /// Whether to answer a guess at a secret. A right one is refused like a wrong one, or the refusal would tell.
    pub fn admits_guess(&self, peer: Option<IpAddr>, is_right: bool) -> bool {
        // Whoever has one IPv6 address has its whole /64.
        let network = peer.map(|peer| match peer {
            IpAddr::V4(_) => peer,
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        });
        let (sender, now) = (("guess", network), Instant::now());
        if is_right {
            !self.rate.is_spent(sender, WRONG_GUESSES_PER_SECOND, now)
        } else {
            self.rate.count(sender, WRONG_GUESSES_PER_SECOND, now).is_ok()
        }
    }

    /// Counts a request against its principal's rate.
    pub(crate) fn count_request(
        &self,
        tenant: &str,
        principal: &str,
        class: RequestClass,
    ) -> Result<(), Overload> {
        let limit = self.settings.requests_per_second;
        let is_for_people = matches!(class, RequestClass::Review | RequestClass::Decision);
        let per_second = if is_for_people { limit.max(LEAST_RATE_FOR_PEOPLE) } else { limit };
        let counted = self.rate.count((tenant, principal, class), per_second, Instant::now());
        counted.map_err(|wait| Overload::Rate { limit, wait })
    }

    /// Whether one more request of this class, which is not for people, would be refused.
    pub fn is_rate_spent(&self, Caller { tenant, principal, .. }: &Caller, class: RequestClass) -> bool {
        self.rate.is_spent((tenant, principal, class), self.settings.requests_per_second, Instant::now())
    }

    pub(crate) fn take_run(&self, class: RequestClass) -> Result<Slot, Overload> {
        self.runs.try_take(class).ok_or(Overload::Runs(self.settings.runs))
    }

    pub(crate) fn take_waiting(&self, tenant: &str, principal: &str) -> Result<CallerSlot, Overload> {
        let limit = self.settings.waiting_per_caller;
        self.waiting.try_take((tenant.into(), principal.into()), limit).ok_or(Overload::Waiting(limit))
    }

    pub(crate) fn take_follower(&self, class: RequestClass) -> Result<Slot, Overload> {
        self.followers.try_take(class).ok_or(Overload::Followers(self.settings.followers))
    }
}
