//! Lists, which the server gives a page at a time.

use clap::Args;
use reqwest::Method;
use serde_json::Value;

use super::http::{Client, Query};
use crate::exit::Result;
use crate::output::{List, text};

const MAX_PAGE: usize = 100;

#[derive(Args, Clone, Copy)]
pub(crate) struct Paging {
    /// List at most this many
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,

    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Paging {
    pub(crate) const ALL: Self = Self { limit: 0, all: true };
}

impl Client {
    /// A list that has no pages.
    pub(crate) async fn whole_list(&self, path: &[&str], filters: &Query<'_>) -> Result<List> {
        let page = self.json(self.request(Method::GET, path, filters)?).await?;
        let data = page["data"].as_array().ok_or_else(|| self.unexpected_reply("it is not a list"))?;
        Ok(List { data: data.clone(), has_more: false })
    }

    pub(crate) async fn list(&self, path: &[&str], filters: &Query<'_>, paging: Paging) -> Result<List> {
        let wanted = if paging.all { usize::MAX } else { paging.limit as usize };
        let mut list = List { data: Vec::new(), has_more: true };
        let mut after = None;
        while list.has_more && list.data.len() < wanted {
            let limit = MAX_PAGE.min(wanted - list.data.len()).to_string();
            let query = [filters, &[("limit", Some(&*limit)), ("after", after.as_deref())]].concat();
            let mut page = self.json(self.request(Method::GET, path, &query)?).await?;
            let data = page.get_mut("data").and_then(Value::as_array_mut);
            list.data.append(data.ok_or_else(|| self.unexpected_reply("it is not a list"))?);
            list.has_more = page["has_more"] == true;
            after = Some(text::plain(&page["last_id"]));
        }
        Ok(list)
    }
}
