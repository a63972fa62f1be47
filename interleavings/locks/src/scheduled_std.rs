//! The parts of `std` that the crates take from here under `--cfg bucketlog_interleave`. This way
//! their manifests need not name shuttle.

pub use shuttle::thread;

pub mod sync {
    use std::time::Duration;

    pub use shuttle::sync::atomic;

    /// Lets another thread run before each access.
    #[derive(Default)]
    pub struct OnceLock<T>(std::sync::OnceLock<T>);

    impl<T> OnceLock<T> {
        pub fn new() -> Self {
            Self(std::sync::OnceLock::new())
        }

        pub fn get(&self) -> Option<&T> {
            let_others_run();
            self.0.get()
        }

        pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            let_others_run();
            self.0.get_or_init(make)
        }
    }

    /// Unlike a yield, this does not ask the scheduler to prefer them.
    fn let_others_run() {
        shuttle::thread::sleep(Duration::ZERO);
    }

    pub mod mpsc {
        use std::time::Duration;

        use shuttle::sync::mpsc::{self, TryRecvError};
        pub use shuttle::sync::mpsc::{RecvTimeoutError, Sender};

        pub struct Receiver<T>(mpsc::Receiver<T>);

        pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
            let (sender, receiver) = mpsc::channel();
            (sender, Receiver(receiver))
        }

        impl<T> Receiver<T> {
            pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
                if !crate::is_short(timeout) {
                    return self.0.recv_timeout(timeout);
                }
                shuttle::thread::yield_now();
                self.0.try_recv().map_err(|cause| match cause {
                    TryRecvError::Empty => RecvTimeoutError::Timeout,
                    TryRecvError::Disconnected => RecvTimeoutError::Disconnected,
                })
            }
        }
    }
}
