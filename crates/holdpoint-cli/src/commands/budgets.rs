//! `holdpoint budgets`.

use clap::Args;
use serde_json::json;

use crate::client::Connection;
use crate::exit::Result;
use crate::output::text::{elements, plain};
use crate::output::{self, Format, Table};

#[derive(Args)]
pub(crate) struct Budgets {
    /// Only what this value of a budget's `by` has spent [default: the 100 that have spent most]
    #[arg(long)]
    key: Option<String>,
}

pub(super) async fn run(connection: &Connection, format: Format, Budgets { key }: Budgets) -> Result {
    let budgets = connection.open()?.whole_list(&["budgets"], &[("key", key.as_deref())]).await?;
    if budgets.data.is_empty() {
        return format.list(&budgets, "budgets", [], |_| []);
    }
    let rows = budgets.data.iter().flat_map(|budget| {
        let untouched = [json!({ "used": "0", "left": budget["max"] })];
        let accounts =
            Some(elements(&budget["accounts"])).filter(|all| !all.is_empty()).unwrap_or(&untouched);
        let row = |account: &serde_json::Value| {
            [
                &budget["name"],
                &account["key"],
                &account["used"],
                &account["left"],
                &budget["max"],
                &budget["per"],
            ]
            .map(plain)
        };
        accounts.iter().map(row).collect::<Vec<_>>()
    });
    let status = format.show(&budgets, Table::new(["BUDGET", "KEY", "USED", "LEFT", "MAX", "PER"], rows))?;
    for budget in budgets.data.iter().filter(|_| !format.json) {
        let name = plain(&budget["name"]);
        if !budget["notice"].is_null() {
            output::note(format_args!("{name}: {}", plain(&budget["notice"])));
        }
        if budget["has_more"] == true {
            output::note(format_args!("{name} has more keys: name one with --key."));
        }
    }
    Ok(status)
}
