//! Decides which calls are struck, and how.

use fastrand::Rng;

use super::settings::pick;

/// What happens to a file or bucket call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blow {
    /// It fails and does nothing, as with a 503.
    Before,
    /// It fails halfway: a torn write, a cut body, a delete of some of its keys.
    Partway,
    /// It takes effect and fails.
    After,
    /// A request fails at once and takes effect later. A file call fails as with `After`.
    Late,
    /// A request, or else its answer, is held up for longer than a lease. A file call goes through.
    Pause,
    /// The process is killed.
    Kill,
    /// The power is cut.
    PowerCut,
}

impl Blow {
    /// Each of them.
    pub const ALL: [Self; 7] = [
        Self::Before,
        Self::Partway,
        Self::After,
        Self::Late,
        Self::Pause,
        Self::Kill,
        Self::PowerCut,
    ];
}

#[derive(Clone, Copy)]
pub enum Target {
    Disk,
    Bucket,
}

pub enum Plan {
    Calm,
    Once(u64, Blow),
    /// The share of calls that fail, on the disk and at the bucket, and that end the process.
    Random {
        disk: f64,
        bucket: f64,
        crash: f64,
    },
}

impl Plan {
    pub fn draw(random: &mut Rng) -> Self {
        Self::Random {
            disk: pick(random, [0.0, 0.002, 0.01, 0.04]),
            bucket: pick(random, [0.0, 0.01, 0.04, 0.12]),
            crash: pick(random, [0.0, 0.001, 0.004]),
        }
    }
}

pub struct Faults {
    pub plan: Plan,
    /// Every request fails while this is set.
    pub outage: bool,
    /// The calls made before the calm.
    pub calls: u64,
}

impl Faults {
    pub fn next(&mut self, target: Target, random: &mut Rng) -> Option<Blow> {
        use Blow::{After, Before, Kill, Late, Partway, Pause, PowerCut};
        let blow = match (&self.plan, target) {
            (Plan::Calm, _) => return None,
            (&Plan::Once(call, blow), _) => (call == self.calls).then_some(blow),
            (_, Target::Bucket) if self.outage => Some(Before),
            (&Plan::Random { crash, .. }, _) if random.f64() < crash => {
                Some(pick(random, [Kill, PowerCut, PowerCut]))
            }
            (&Plan::Random { disk, .. }, Target::Disk) => {
                (random.f64() < disk).then(|| pick(random, [Before, Partway, After]))
            }
            (&Plan::Random { bucket, .. }, Target::Bucket) => (random.f64() < bucket)
                .then(|| pick(random, [Before, Before, Partway, After, After, Late, Pause])),
        };
        self.calls += 1;
        blow
    }
}
