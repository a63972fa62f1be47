//! Lists only a caller's own stores, in full pages.

use bucketlog::{ListOptions, Result, SequentialStore, StoreInfo};

use super::Caller;

/// The most stores that are described at a time, of which the caller may see none.
const MAX_STEP: usize = 1000;

pub(crate) struct Listing {
    pub prefix: String,
    pub after: Option<String>,
    pub limit: usize,
    pub fields: bool,
}

impl Listing {
    /// The caller's stores among these, by name. It gives fewer than the limit only at their end.
    pub async fn of(self, caller: &Caller, stores: &SequentialStore) -> Result<Vec<StoreInfo>> {
        let mut listed = Vec::new();
        for prefix in self.prefixes(caller) {
            let (mut after, mut step) = (self.after.clone(), 0);
            while listed.len() < self.limit {
                step = (self.limit - listed.len()).max(2 * step).min(MAX_STEP);
                let options = ListOptions::default().prefix(&prefix).limit(step);
                let options = (after.iter()).fold(options.fields(self.fields), ListOptions::after);
                let page = stores.list_with(options).await?;
                after = page.get(step - 1).map(|last| last.name.to_string());
                listed.extend((page.into_iter()).filter(|store| caller.grant.covers(&store.name)));
                if after.is_none() {
                    break;
                }
            }
        }
        listed.truncate(self.limit);
        Ok(listed)
    }

    /// Where the caller's stores can be, so that a list does not grow with other teams' stores. They
    /// are in order, and none begins with another.
    fn prefixes(&self, caller: &Caller) -> Vec<String> {
        let Some(patterns) = caller.grant.patterns() else {
            return vec![self.prefix.clone()];
        };
        let narrowest = patterns.iter().filter_map(|pattern| {
            let pattern = pattern.to_string();
            let fixed = pattern.split('*').next().unwrap_or_default();
            if fixed.starts_with(&self.prefix) {
                Some(fixed.to_owned())
            } else {
                self.prefix.starts_with(fixed).then(|| self.prefix.clone())
            }
        });
        let mut prefixes = Vec::from_iter(narrowest);
        prefixes.sort();
        prefixes.dedup_by(|later, earlier| later.starts_with(&**earlier));
        prefixes
    }
}
