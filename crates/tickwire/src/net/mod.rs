//! The real world: UDP sockets, host names, discovery, the system's clocks and entropy, and key files.
//!
//! No other module touches any of those. Most games need nothing from here by name, since
//! [`listen`](crate::ServerBuilder::listen) and [`connect`](crate::ClientBuilder::connect) use it.

mod address;
mod heartbeat;
mod key_files;
pub(crate) mod lan;
pub(crate) mod local;
#[cfg_attr(all(target_os = "linux", not(tickwire_portable_udp)), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), tickwire_portable_udp), path = "portable.rs")]
mod os;
mod system;
mod udp;
pub(crate) mod worker;

pub(crate) use self::address::Address;
pub use self::address::resolve;
pub use self::lan::{Discovery, Found};
pub use self::system::System;
pub use self::udp::Udp;
use crate::Error;
use crate::transport::{Io, StatusQuery};

impl StatusQuery {
    /// Asks the server at `address` over UDP. It blocks while it looks up a host name.
    pub fn to(address: impl ToString) -> Result<Self, Error> {
        let address = Address::parse(&address.to_string())?;
        let io = Io::new(Udp::toward(&address)?, System::new(), std::time::Duration::ZERO);
        Ok(Self::to_any(io, address.resolve()?))
    }
}

/// This machine's name, fit to be a player's.
pub(crate) fn host_name() -> String {
    let name = crate::transport::text::printable(&gethostname::gethostname().to_string_lossy());
    name[..name.floor_char_boundary(crate::limits::MAX_NAME_BYTES)].into()
}
