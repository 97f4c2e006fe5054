//! The multi-rank test harness, tested with itself.

use sendi::Communicator;

#[sendi::test(ranks = [1, 3], env = [("COLOUR", "a b")])]
fn ranks_talk_to_each_other(world: &Communicator) -> sendi::Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let mut heard = usize::MAX;
    world.sendrecv(&rank, (rank + 1) % size, &mut heard, (rank + size - 1) % size, 0)?;
    assert_eq!((heard + 1) % size, rank);
    assert_eq!(std::env::var("COLOUR").as_deref(), Ok("a b"));
    Ok(())
}

mod failures {
    use super::*;

    #[sendi::test(ranks = 1..=4)]
    #[should_panic = "with 3 ranks: rank 2 on "]
    fn the_count_and_the_rank_are_named(world: &Communicator) {
        assert_ne!(world.rank(), 2);
    }

    #[sendi::test(ranks = 3, fails_with = "panicked\n---- rank 1 ----\nlast words")]
    fn the_culprits_output_comes_first(world: &Communicator) {
        eprintln!("last words");
        assert_ne!(world.rank(), 1);
    }

    #[sendi::test(ranks = 2, fails_with = "no luck")]
    fn an_error_is_shown(world: &Communicator) -> Result<(), &'static str> {
        if world.rank() == 0 { Ok(()) } else { Err("no luck") }
    }

    #[sendi::test(ranks = 2, timeout = 1, fails_with = "timed out after 1s")]
    fn the_watchdog_ends_a_hang(_: &Communicator) {
        std::thread::sleep(std::time::Duration::from_secs(100));
    }

    #[sendi::test(ranks = 2, fails_with = "anything")]
    #[should_panic = "did not fail"]
    fn a_missing_failure_is_one(_: &Communicator) {}
}
