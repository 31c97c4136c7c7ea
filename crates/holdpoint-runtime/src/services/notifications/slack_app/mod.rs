//! The Slack app: it posts holds with buttons, keeps those messages up to date, and takes the clicks.

mod api;
mod buttons;
mod clicks;
mod content;
mod members;
mod messages;
mod signature;
mod socket;
mod stale_messages;

pub(super) use self::api::SLACK_INTERVAL;
pub use self::clicks::SlackClicks;
pub(super) use self::messages::show;
pub use self::signature::SlackSignature;
pub(crate) use self::socket::listen_to_slack;
pub(crate) use self::stale_messages::sweep_slack_messages;
