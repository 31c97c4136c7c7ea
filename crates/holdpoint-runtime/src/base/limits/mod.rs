//! How much one process takes on. The server refuses requests by these; the runtime only counts its runs.

mod bodies;
mod cache;
mod places;
mod rate;
mod replies;

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

pub(crate) use self::bodies::max_thread_weight;
pub use self::bodies::{BodyLimit, BodyMemory, Charge, Overrun};
pub(crate) use self::cache::Cache;
pub use self::places::{Place, Places, Reservation};
use self::rate::Rate;
pub(crate) use self::replies::{Excess, MAX_REPLY_BYTES, Meter};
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
    /// How long a connection may take to bring the head of its next request.
    pub head_timeout: Duration,
    /// How long a request's body may take to arrive.
    pub body_timeout: Duration,
    /// How many bytes requests' bodies may take together, while they arrive and are parsed.
    pub body_memory: usize,
}

/// What a request is for. Each has its own allowance, so that a flood of one leaves room for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Anything else.
    Work,
    /// Looking at holds.
    Review,
    /// Deciding and cancelling.
    Decision,
}

/// What is in use of each limit.
#[derive(Debug)]
pub struct Limits {
    /// What the operator has set.
    pub settings: LimitSettings,
    /// One for each thread that this process works on, or is about to.
    pub runs: Places,
    /// One for each open stream, and each request that waits for a response.
    pub followers: Places,
    /// What bodies take of `body_memory`.
    pub bodies: BodyMemory,
    rate: Rate,
}

impl Limits {
    pub(crate) fn new(settings: LimitSettings) -> Self {
        let (runs, followers) = (Places::new(settings.runs), Places::new(settings.followers));
        Self { settings, runs, followers, bodies: BodyMemory::new(settings.body_memory), rate: Rate::new() }
    }

    /// Whether to answer a guess at a secret. A right one is refused like a wrong one, or the refusal would tell.
    pub fn admits_guess(&self, peer: Option<IpAddr>, is_right: bool) -> bool {
        // Whoever has one IPv6 address has its whole /64.
        let network = peer.map(|peer| match peer {
            IpAddr::V4(_) => peer,
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        });
        let (sender, now) = (("guess", network), std::time::Instant::now());
        if is_right {
            !self.rate.is_spent(sender, WRONG_GUESSES_PER_SECOND, now)
        } else {
            self.rate.count(sender, WRONG_GUESSES_PER_SECOND, now).is_ok()
        }
    }

    /// Counts a request against its caller's rate, or says how long to wait.
    pub fn count_request(&self, caller: &Caller, lane: Lane) -> Result<(), Duration> {
        let per_second = match lane {
            Lane::Work => self.settings.requests_per_second,
            Lane::Review | Lane::Decision => self.settings.requests_per_second.max(LEAST_RATE_FOR_PEOPLE),
        };
        self.rate.count((&caller.tenant, &caller.principal, lane), per_second, std::time::Instant::now())
    }
}
