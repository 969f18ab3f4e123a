//! Letting players on the local network find a server.

use super::Server;
use crate::Error;
use crate::net::lan::Announcer;

impl Server {
    /// Starts or stops answering a [`Discovery`](crate::net::Discovery) on the local network. It is off at
    /// first. The server must listen on an address that those players can reach, such as `0.0.0.0`.
    pub fn announce(&mut self, is_on: bool) -> Result<(), Error> {
        if is_on && !self.host.policy.answers_status {
            return Err(Error::Setting(
                "a server that hides its status cannot announce itself".into(),
            ));
        }
        self.host.announcer = is_on
            .then(|| self.host.announcer.take().map_or_else(Announcer::new, Ok))
            .transpose()?;
        Ok(())
    }
}
