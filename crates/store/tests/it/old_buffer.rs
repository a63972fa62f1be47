//! A buffer that was written for release 0.1, and so has no abilities.

use std::{sync::Arc, time::Duration};

use bucketlog::{async_trait, buffer::*};

use crate::rig::{Rig, lines};

pub struct WithoutAbilities(pub Arc<LocalBuffer>);

macro_rules! pass_on {
    ($($name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[async_trait]
        impl Buffer for WithoutAbilities {
            $(async fn $name(&self, $($argument: $type),*) -> Result<$answer> {
                self.0.$name($($argument),*).await
            })*
        }
    };
}

pass_on! {
    push(store: &StoreName, push: &Push, limits: Limits) -> Pushed;
    lock(lock: Lock, duration: Duration) -> Option<Lease>;
    unlock(lease: Lease) -> ();
    prepare_to_persist(store: &StoreName) -> Option<ObjectKey>;
    get_contents(batch: &ObjectKey) -> Option<Contents>;
    get_old(age: Duration) -> Vec<StoreName>;
    get_prepared(store: Option<&StoreName>, limit: usize) -> Vec<Prepared>;
    empty(batch: &ObjectKey) -> ();
    read(store: &StoreName, generation: Generation, range: OffsetRange, max: u64) -> Vec<BufferedBlock>;
    wait_for_push(store: &StoreName, generation: Generation, count: Offset) -> ();
    get_state(store: &StoreName) -> Option<StoreState>;
    list_states(after: Option<&StoreName>, limit: usize) -> Vec<StoreState>;
    get_fields(store: &StoreName) -> FieldSet;
    end_generation(store: &StoreName, settle: Duration) -> ();
    trim(store: &StoreName, generation: Generation, before: Offset) -> ();
    get_unclean() -> Vec<StoreName>;
    note_cleaned(seen: &StoreState, began: Timestamp) -> ();
    get_writer() -> Writer;
    set_claim(claim: &Claim, stores: &[StoreState]) -> ();
    backlog() -> Backlog;
    now() -> Timestamp;
    reclaim() -> ();
    close() -> ();
}

#[tokio::test]
async fn a_buffer_without_abilities_still_deletes_lists_and_flushes() {
    let rig = Rig::new().await;
    let store = rig.node_with_abilities(false).await;
    for name in ["a", "b", "c"] {
        rig.push(name, 0..3).await;
    }
    assert!(store.delete("a").await.unwrap() && !store.delete("a").await.unwrap());
    store.flush_all().await.unwrap();
    let listed = store.list(None, 1).await.unwrap();
    assert!(matches!(&listed[..], [info] if (&*info.name, info.persisted) == ("b", 3)));
    assert_eq!(rig.read("c").await, lines(0..3));
}
