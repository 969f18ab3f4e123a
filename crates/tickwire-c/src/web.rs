//! Taking browsers beside native players.

use crate::foreign::Text;
use crate::handle::{tw_handle, with};
use crate::peer::Peer;
use crate::status::{Failure, Outcome, tw_status};

/// The settings of `tw_listen_web`. Each may be null.
#[repr(C)]
pub struct tw_web_options {
    /// The PEM files of a certificate that browsers trust, and of its key. Without them, the library makes its own.
    certificate_file: Text,
    key_file: Text,
    /// The only origins whose pages may connect, as in "https://example.com", with spaces between them.
    origins: Text,
    /// The addresses of reverse proxies whose X-Forwarded-For is trusted, with spaces between them.
    proxies: Text,
    /// A folder with the game's page, to serve too.
    folder: Text,
    reserved: [u64; 8],
}

/// Has a server, a relay or a lockstep host take browsers too, on a TCP and a UDP port of their own, as at ":7778".
/// `options` may be null. `TW_WEB_URL` then tells what a page connects to.
#[unsafe(no_mangle)]
pub extern "C" fn tw_listen_web(
    handle: tw_handle,
    options: Option<&tw_web_options>,
    address: Text,
) -> tw_status {
    with(handle, |peer| listen(peer, options, address.get("address")?))
}

#[cfg(not(feature = "web"))]
fn listen(_: &mut Peer, _: Option<&tw_web_options>, _: &str) -> Outcome {
    Err(Failure::not_allowed("this library was built without the feature `web`"))
}

#[cfg(feature = "web")]
fn listen(peer: &mut Peer, options: Option<&tw_web_options>, address: &str) -> Outcome {
    use crate::peer::End;

    let web = options
        .map_or_else(|| Ok(tickwire_web::Web::builder()), tw_web_options::builder)?
        .listen(address)?;
    let url = web.url();
    match &mut peer.end {
        End::Server(server) => _ = server.add_carrier(web)?,
        End::Relay(relay) => _ = relay.add_carrier(web)?,
        End::Session(game) => game.session.add_carrier(web)?,
        other => return Err(other.is_not("a server, a relay or a lockstep host")),
    }
    peer.web_url = Some(url);
    Ok(())
}

#[cfg(feature = "web")]
impl tw_web_options {
    fn builder(&self) -> Outcome<tickwire_web::WebBuilder> {
        let mut web = tickwire_web::Web::builder();
        match (
            self.certificate_file.optional("certificate_file")?,
            self.key_file.optional("key_file")?,
        ) {
            (Some(chain), Some(key)) => web = web.certificate(chain, key),
            (None, None) => {}
            _ => return Err(Failure::argument("`certificate_file` and `key_file` go together")),
        }
        for origin in self.origins.optional("origins")?.unwrap_or_default().split_whitespace() {
            web = web.allow_origin(origin);
        }
        for proxy in self.proxies.optional("proxies")?.unwrap_or_default().split_whitespace() {
            let wrong =
                |_| Failure::argument(format_args!("the proxy {proxy:?} is not an IP address"));
            web = web.trust_proxy(proxy.parse().map_err(wrong)?);
        }
        if let Some(folder) = self.folder.optional("folder")? {
            web = web.files(folder);
        }
        Ok(web)
    }
}
