//! With `#[async_trait]`, in either order, the polls are recorded and not the boxing.

use async_trait::async_trait;
use ftrace_sdk::traced;

use crate::futures::shapes;
use crate::trace::{block_on, graph, pause};

#[traced]
fn step() {}

#[traced]
#[async_trait]
trait Store: Sync {
    async fn get(&self, key: u8) -> u8;

    async fn twice(&self) -> u8 {
        self.get(1).await * 2
    }
}

struct Before;
struct After;
struct Own {
    base: u8,
}

#[traced]
#[async_trait]
impl Store for Before {
    async fn get(&self, key: u8) -> u8 {
        pause().await;
        step();
        key
    }
}

#[async_trait]
#[traced]
impl Store for After {
    async fn get(&self, key: u8) -> u8 {
        pause().await;
        step();
        key
    }
}

#[async_trait]
impl Store for Own {
    #[traced(args(self.base, key), ret)]
    async fn get(&self, key: u8) -> u8 {
        self.base + key
    }
}

#[test]
fn the_order_of_the_attributes_does_not_matter() {
    for (store, name) in [(&Before as &dyn Store, "Before"), (&After, "After")] {
        let graph = graph(|| {
            drop(store.get(0));
            assert_eq!(block_on(store.get(1)), 1);
        });
        let (leaf, open) = (format!("{name}::get();"), format!("{name}::get() {{"));
        assert_eq!(shapes(&graph), [&leaf, &open, "step();", "}"]);
    }
}

#[test]
fn a_method_captures_its_arguments_and_its_result() {
    let graph = graph(|| assert_eq!(block_on(Own { base: 2 }.twice()), 6));
    assert_eq!(shapes(&graph), ["Store::twice() {", "Own::get(base=2, key=1);", "}"]);
    assert!(graph[1].contains("= 3"), "{graph:?}");
}
