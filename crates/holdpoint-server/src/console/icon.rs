//! The icons that templates print.

use askama::filters::Safe;
use holdpoint_core::{Hold, Subject};

pub(super) type Icon = Safe<&'static str>;

macro_rules! icons {
    ($($name:ident: $path:literal,)*) => {$(
        pub(super) const $name: Icon = Safe(concat!(
            r#"<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=""#, $path, r#""/></svg>"#
        ));
    )*};
}

icons! {
    INBOX: "M3 11l2.2-6.5h9.6L17 11v4.5H3zM3 11h4l1 2h4l1-2h4",
    THREADS: "M8 5h9M8 10h9M8 15h9M3.5 5h.5M3.5 10h.5M3.5 15h.5",
    CHAT: "M3.5 4h13v9.5H9L5.5 16.5v-3h-2z",
    AUDIT: "M5 3h7l3 3v11H5zM7.5 11l1.8 1.8 3.2-3.6",
    USAGE: "M4.5 16.5v-6M10 16.5v-13M15.5 16.5v-9",
    NODES: "M3.5 4h13v5h-13zM3.5 11h13v5h-13zM6 6.5h.5M6 13.5h.5",
    CONTROLS: "M3 6.5h7M14 6.5h3M3 13.5h3M10 13.5h7M12 4.5a2 2 0 100 4 2 2 0 000-4zM8 11.5a2 2 0 100 4 2 2 0 000-4z",
    FREEZE: "M7 3h6l4 4v6l-4 4H7l-4-4V7zM7 10h6",
    SIGN_OUT: "M8 4H4v12h4M13 6.5l3.5 3.5-3.5 3.5M16 10H8",
    APPROVAL: "M10 2.5l6 2.2v5c0 3.6-2.4 6.3-6 7.8-3.6-1.5-6-4.2-6-7.8v-5zM8.5 7.5v4.5M11.5 7.5v4.5",
    PLAN_REVIEW: "M3 5l1.3 1.3L6.5 4M9.5 5.2H17M3 11l1.3 1.3L6.5 10M9.5 11.2H17M9.5 16H14",
    QUESTION: "M10 2.5a7.5 7.5 0 100 15 7.5 7.5 0 000-15zM7.8 8a2.2 2.2 0 113.3 1.9c-.7.4-1.1.8-1.1 1.5M10 14v.1",
    WARNING: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.2v.1",
    CHECK: "M4.5 10.5l3.5 3.5 7.5-8",
    CROSS: "M5.5 5.5l9 9M14.5 5.5l-9 9",
    CLOCK: "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6.5V10l2.5 1.5",
    LOCK: "M5 9h10v7.5H5zM7 9V6.5a3 3 0 016 0V9",
    PERSON: "M10 3.5a3 3 0 100 6 3 3 0 000-6zM4 16.5c.6-2.8 3-4.2 6-4.2s5.4 1.4 6 4.2",
    MODEL: "M10 3l1.7 5.3L17 10l-5.3 1.7L10 17l-1.7-5.3L3 10l5.3-1.7z",
    TOOL: "M7 6l-4 4 4 4M13 6l4 4-4 4",
    FRAME: "M3.5 3.5h5v5h-5zM11.5 11.5h5v5h-5zM6 8.5V14h5.5",
    PEN: "M4 16l.8-3.3 8.7-8.7 2.5 2.5-8.7 8.7z",
    NEXT: "M4 10h12M11.5 5.5L16 10l-4.5 4.5",
    DOWNLOAD: "M10 3.5v9M6.5 9l3.5 3.5L13.5 9M4 16.5h12",
    FILTER: "M3 5.5h14M5.5 10h9M8 14.5h4",
    DOT: "M10 8.5a1.5 1.5 0 100 3 1.5 1.5 0 000-3z",
}

pub(super) fn of_hold(hold: &Hold) -> Icon {
    match hold.subject {
        Subject::Approval { .. } => APPROVAL,
        Subject::PlanReview => PLAN_REVIEW,
        Subject::Question { .. } => QUESTION,
        Subject::UnknownOutcome { .. } => WARNING,
    }
}
