//! Running a scene under many schedules, and the disk that it plays on.

use std::env;

use bucketlog_seglog::{Fault, FaultyFileSystem, Options, SegmentedLog};
use shuttle::{
    Config, MaxSteps, Runner,
    rand::{Rng, thread_rng},
    scheduler::{PctScheduler, RandomScheduler},
};

/// A scheduler with priorities finds a race that needs this many steps in the wrong order.
const DEPTHS: [usize; 3] = [2, 3, 5];

/// Plays `scene` under schedules that follow from the seed, as does all that it draws by [`pick`].
pub fn explore(scene: fn()) {
    let setting = |name| {
        let text = env::var(name).expect("run these tests with `cargo xtask interleave`");
        text.parse::<usize>().unwrap()
    };
    let seed = setting("BUCKETLOG_INTERLEAVE_SEED") as u64;
    let each = setting("BUCKETLOG_INTERLEAVE_SCHEDULES").div_ceil(DEPTHS.len() + 1);

    // A task then does its blocking work itself, and the scheduler runs the others meanwhile.
    bucketlog_types::blocking::run_inline_on_this_thread();
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.max_steps = MaxSteps::FailAfter(200_000);
    config.silence_warnings = true;
    config
        .ungraceful_shutdown_config
        .immediately_return_on_panic = true;

    Runner::new(RandomScheduler::new_from_seed(seed, each), config.clone()).run(scene);
    for depth in DEPTHS {
        let scheduler = PctScheduler::new_from_seed(seed + depth as u64, depth, each);
        Runner::new(scheduler, config.clone()).run(scene);
    }
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[thread_rng().gen_range(0..choices.len())]
}

#[derive(Clone)]
pub struct Disk(pub FaultyFileSystem);

impl Disk {
    pub fn new() -> Self {
        Self(FaultyFileSystem::new(thread_rng().r#gen()))
    }

    /// Opens the log. Tiny segments make each batch a group of its own, and large ones let them share.
    pub fn open(&self, options: Options) -> SegmentedLog {
        let options = options
            .file_system(self.0.mount())
            .clock(|| 1)
            .segment_bytes(pick(&[32, 1 << 20]));
        SegmentedLog::open_with("/log", options).unwrap()
    }

    /// Fails one of the next `calls` calls, in any way.
    pub fn fail_within(&self, calls: u64) {
        self.0.fail_call(self.one_of_next(calls), pick(Fault::ALL));
    }

    /// Ends the process at one of the next `calls` calls.
    pub fn kill_within(&self, calls: u64) {
        self.0.kill_at_call(self.one_of_next(calls));
    }

    /// Loses what was not synced, and leaves a sound disk.
    pub fn cut_power(&self) {
        self.0.stop_failing();
        self.0.set_capacity(None);
        self.0.cut_power();
    }

    fn one_of_next(&self, calls: u64) -> u64 {
        self.0.calls() + thread_rng().gen_range(0..calls)
    }
}
