//! Threads that help with a large tick. None is started until there is work for it.

#[cfg(net)]
use std::thread::JoinHandle;

#[cfg(net)]
use crate::exclusive::Exclusive;

/// Each thread takes so many batches on average, so that one which starts late holds nobody up.
#[cfg(net)]
const BATCHES: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Pool {
    #[cfg(net)]
    helpers: Option<Helpers>,
}

#[cfg(net)]
#[derive(Debug)]
struct Helpers {
    pool: Option<rayon_core::ThreadPool>,
    threads: Vec<JoinHandle<()>>,
}

/// How many threads this machine can run at once.
pub(crate) fn cores() -> usize {
    #[cfg(net)]
    return std::thread::available_parallelism().map_or(1, usize::from);
    #[cfg(not(net))]
    1
}

impl Pool {
    /// Calls `work` for batches of the items, each with one of the `workers`. The first is the calling thread's, and each
    /// other has a thread of its own. Neighbouring items mostly get the same.
    pub fn for_each<W: Send, T: Send>(
        &mut self,
        workers: &mut [W],
        items: &mut [T],
        work: impl Fn(&mut W, &mut [T]) + Sync,
    ) {
        #[cfg(net)]
        if workers.len() > 1 {
            let batches = Exclusive::new(
                items.chunks_mut(items.len().div_ceil(BATCHES * workers.len()).max(1)),
            );
            // From both ends, so that two threads meet only once.
            let next = |is_backward| {
                if is_backward { batches.lock().next_back() } else { batches.lock().next() }
            };
            let run = &|index: usize, worker: &mut W| {
                std::iter::from_fn(|| next(index % 2 == 1)).for_each(|batch| work(worker, batch));
            };
            let (own, others) = workers.split_at_mut(1);
            if self
                .helpers
                .as_ref()
                .is_none_or(|it| it.pool.is_some() && it.threads.len() < others.len())
            {
                self.helpers = Some(Helpers::start(others.len()));
            }
            let Some(pool) = self.helpers.as_ref().and_then(|it| it.pool.as_ref()) else {
                return run(0, &mut own[0]);
            };
            return pool.in_place_scope(|scope| {
                for (index, worker) in (1..).zip(others) {
                    scope.spawn(move |_| run(index, worker));
                }
                run(0, &mut own[0]);
            });
        }
        work(&mut workers[0], items);
    }
}

#[cfg(net)]
impl Helpers {
    fn start(count: usize) -> Self {
        let mut threads = Vec::new();
        let pool =
            rayon_core::ThreadPoolBuilder::new().num_threads(count).spawn_handler(|helper| {
                threads.push(
                    std::thread::Builder::new()
                        .name("tickwire-tick".into())
                        .spawn(|| helper.run())?,
                );
                Ok(())
            });
        let pool = pool
            .build()
            .inspect_err(|error| tracing::warn!(%error, "ticks run on one thread"))
            .ok();
        Self { pool, threads }
    }
}

/// No thread may outlive a library that is unloaded.
#[cfg(net)]
impl Drop for Helpers {
    fn drop(&mut self) {
        self.pool = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
