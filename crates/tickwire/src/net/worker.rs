//! A thread that owns something and serves it, until its handle is dropped.

use std::sync::mpsc::{Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::Error;

/// A call that fails has not blocked, so the thread rests for this long.
const RETRY: Duration = Duration::from_millis(2);

type Job<T> = Box<dyn FnOnce(&mut T) + Send>;

pub(crate) struct Worker<T> {
    jobs: Option<Sender<Job<T>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    /// `serve` is called again and again, and should block for a moment.
    pub fn start(
        name: &str,
        mut subject: T,
        serve: fn(&mut T) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (jobs, inbox) = channel::<Job<T>>();
        let run = move || {
            let mut is_failing = false;
            loop {
                let served = serve(&mut subject);
                if let Err(error) = &served {
                    if !is_failing {
                        tracing::error!(%error, "a thread cannot use its socket, and keeps trying");
                    }
                    std::thread::sleep(RETRY);
                }
                is_failing = served.is_err();
                match inbox.try_recv() {
                    Ok(job) => job(&mut subject),
                    Err(TryRecvError::Empty) => {}
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(run);
        Ok(Self {
            jobs: Some(jobs),
            thread: Some(thread.map_err(|cause| Error::io("start a thread", cause))?),
        })
    }

    /// Runs a job on the thread, and waits for it.
    pub fn ask<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut T) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        let (answer, inbox) = channel();
        _ = self
            .jobs
            .as_ref()
            .map(|it| it.send(Box::new(move |subject| _ = answer.send(job(subject)))));
        inbox.recv().map_err(|_| {
            Error::io("reach the relay's thread", std::io::ErrorKind::BrokenPipe.into())
        })?
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.jobs = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}
