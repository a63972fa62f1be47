//! A small cache by segment id.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::Result;

const CAPACITY: usize = 32;

/// Keeps the values that were used most recently.
pub struct Cache<V>(Mutex<VecDeque<(u64, V)>>);

impl<V: Clone> Cache<V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// The value for `id`. No lock is held while a missing one is loaded.
    pub fn get(&self, id: u64, load: impl FnOnce() -> Result<V>) -> Result<V> {
        let cached = promote(&mut self.0.lock(), id);
        if let Some(value) = cached {
            return Ok(value);
        }
        let value = load()?;
        let mut values = self.0.lock();
        if promote(&mut values, id).is_none() {
            values.truncate(CAPACITY - 1);
            values.push_front((id, value.clone()));
        }
        Ok(value)
    }

    pub fn remove(&self, id: u64) {
        self.0.lock().retain(|(cached, _)| *cached != id);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

fn promote<V: Clone>(values: &mut VecDeque<(u64, V)>, id: u64) -> Option<V> {
    let place = values.iter().position(|(cached, _)| *cached == id)?;
    let (_, value) = values.remove(place)?;
    values.push_front((id, value.clone()));
    Some(value)
}
