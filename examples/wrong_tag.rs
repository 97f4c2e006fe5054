//! A broken program, to see a deadlock report: the last rank sends its result with the wrong tag.

const RESULT: i32 = 7;

fn main() -> sendi::Result<()> {
    let world = sendi::init()?;
    if world.rank() == 0 {
        for worker in 1..world.size() {
            world.recv::<f64>(worker, RESULT)?;
        }
    } else {
        let is_last = world.rank() == world.size() - 1;
        world.send(&1.5, 0, if is_last { RESULT + 1 } else { RESULT })?;
    }
    world.barrier()?;
    world.finalize()
}
