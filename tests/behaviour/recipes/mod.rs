//! The programs of docs/recipes.md. Each file holds one, up to its `mod tests`.

/// Runs a recipe's program on both backends, in a spawned task as a web server would.
macro_rules! the_program_runs {
    () => {
        #[atomdoc::test]
        async fn the_program_runs(db: Database) -> Result<()> {
            tokio::spawn(run(db)).await.expect("the program panicked")
        }
    };
}

/// Runs `async fn name(db: Database)` on both backends while replies get lost, and under `explore`
/// while requests get lost too.
macro_rules! on_a_bad_network {
    ($name:ident) => {
        mod $name {
            use crate::recipes::network;

            #[atomdoc::test]
            async fn losing_replies(db: atomdoc::Database) -> atomdoc::Result<()> {
                super::$name(network::losing_replies(&db)).await
            }

            #[test]
            fn explored() {
                network::explore(super::$name);
            }
        }
    };
}

mod invoice_numbers;
mod job_queue;
mod list_endpoint;
mod network;
mod outbox;
mod patch_handler;
mod payment;
mod rate_limiter;
mod renaming;

/// The page adds this to each program.
const MAIN: &str = r#"
#[tokio::main]
async fn main() -> Result<()> {
    run(atomdoc::connect("memory://").await?).await
}
"#;

#[test]
fn the_page_shows_these_programs() {
    let sources = [
        include_str!("job_queue.rs"),
        include_str!("rate_limiter.rs"),
        include_str!("payment.rs"),
        include_str!("invoice_numbers.rs"),
        include_str!("outbox.rs"),
        include_str!("patch_handler.rs"),
        include_str!("list_endpoint.rs"),
        include_str!("renaming.rs"),
    ];
    let blocks =
        Vec::from_iter(include_str!("../../../docs/recipes.md").split("```rust\n").skip(1));
    assert_eq!(blocks.len(), sources.len());
    for (block, source) in blocks.into_iter().zip(sources) {
        let program = source.split_once("\nmod tests {").unwrap().0.to_owned() + MAIN;
        let shown = block.split_once("```").unwrap().0;
        assert!(shown == program, "docs/recipes.md should show this program:\n\n{program}");
    }
}
