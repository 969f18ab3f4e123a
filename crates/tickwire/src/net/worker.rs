//! A thread that owns something and serves it, until its handle is dropped.

use std::sync::mpsc::{Sender, TryRecvError, channel};
use std::thread::JoinHandle;

use crate::Error;

type Errand<T> = Box<dyn FnOnce(&mut T) + Send>;

pub(crate) struct Worker<T> {
    errands: Option<Sender<Errand<T>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    /// `serve` is called again and again, and should block for a moment.
    pub fn start(
        name: &str,
        mut subject: T,
        serve: fn(&mut T) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (errands, inbox) = channel::<Errand<T>>();
        let run = move || {
            while serve(&mut subject)
                .inspect_err(|error| tracing::error!(%error, "a thread has stopped"))
                .is_ok()
            {
                match inbox.try_recv() {
                    Ok(errand) => errand(&mut subject),
                    Err(TryRecvError::Empty) => {}
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(run);
        Ok(Self {
            errands: Some(errands),
            thread: Some(thread.map_err(|cause| Error::io("start a thread", cause))?),
        })
    }

    /// Runs an errand on the thread, and waits for it.
    pub fn ask<R: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut T) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        let (answer, inbox) = channel();
        _ = self
            .errands
            .as_ref()
            .map(|it| it.send(Box::new(move |subject| _ = answer.send(errand(subject)))));
        inbox.recv().map_err(|_| {
            Error::io("reach the relay's thread", std::io::ErrorKind::BrokenPipe.into())
        })?
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.errands = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}
