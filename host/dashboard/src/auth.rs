//! Decides who may read, and who may act.
//!
//! There are three credentials. The *token* is the secret in the address that `ralph dashboard`
//! prints; as a bearer token it allows everything, and in an address only reading. The *cookie* is
//! derived from it, and allows reading. A *ticket* can be exchanged for the token once.

use std::io;
use std::sync::{Mutex, MutexGuard};

use axum::http::{HeaderMap, HeaderName, header};
use ralph_model::{Host, digest};
use ralph_util::lock;
use subtle::ConstantTimeEq;

use crate::error::Refusal;

/// One server's credentials. They are never written to a file.
pub(crate) struct Auth {
    pub token: String,
    /// The ticket that has been issued and not yet redeemed.
    ticket: Mutex<Option<String>>,
    /// Whether the server listens only on loopback.
    pub is_local: bool,
}

/// What a request's credentials allow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    ReadAndAct,
}

impl Auth {
    pub(crate) fn new(is_local: bool) -> io::Result<Self> {
        Ok(Self {
            token: random_hex::<24>()?,
            ticket: Mutex::default(),
            is_local,
        })
    }

    fn ticket(&self) -> MutexGuard<'_, Option<String>> {
        lock(&self.ticket)
    }

    /// Makes a ticket, which replaces any earlier one.
    pub(crate) fn issue_ticket(&self) -> io::Result<String> {
        Ok(self.ticket().insert(random_hex::<24>()?).clone())
    }

    /// Uses the ticket up if `given` is it, and returns whether it was.
    pub(crate) fn redeem(&self, given: &str) -> bool {
        self.ticket().take_if(|it| is_same(given, it)).is_some()
    }

    pub(crate) fn is_token(&self, given: &str) -> bool {
        is_same(given, &self.token)
    }

    /// Returns the cookie as `NAME=VALUE`. A browser sends it to every port of the host, so it
    /// allows only reading, and each server's has another name.
    fn cookie(&self) -> String {
        let value = digest(&self.token);
        format!("ralph-dashboard-{}={value}", &digest(&value)[..8])
    }

    /// Returns the value of the `Set-Cookie` header.
    pub(crate) fn set_cookie(&self) -> String {
        format!("{}; Path=/; HttpOnly; SameSite=Strict", self.cookie())
    }

    /// Refuses requests from other web pages, even from one whose name resolves to this machine.
    pub(crate) fn check_site(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let text = |name: HeaderName| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        if self.is_local && !host.parse::<Host>().is_ok_and(|it| it.is_loopback()) {
            return Err(Refusal::CrossSite("`Host` does not name this machine"));
        }
        if let Some(origin) = text(header::ORIGIN) {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            if !authority.is_some_and(|it| it.eq_ignore_ascii_case(host)) {
                return Err(Refusal::CrossSite("`Origin` is another site"));
            }
        }
        Ok(())
    }

    /// Returns what a request's credentials allow, or refuses one that has none.
    pub(crate) fn access(
        &self,
        headers: &HeaderMap,
        has_token_in_address: bool,
    ) -> Result<Access, Refusal> {
        let values = |name| headers.get_all(name).into_iter().flat_map(|it| it.to_str());
        let has_bearer = values(header::AUTHORIZATION)
            .filter_map(|value| value.split_once(' '))
            .any(|(scheme, token)| {
                scheme.eq_ignore_ascii_case("bearer") && self.is_token(token.trim())
            });
        let mut cookies = values(header::COOKIE).flat_map(|it| it.split(';'));
        if has_bearer {
            Ok(Access::ReadAndAct)
        } else if has_token_in_address || cookies.any(|it| is_same(it.trim(), &self.cookie())) {
            Ok(Access::Read)
        } else {
            Err(Refusal::NoToken)
        }
    }
}

/// Compares in constant time. Digests have one length, so not even the secret's length shows.
fn is_same(given: &str, secret: &str) -> bool {
    let given = digest(given);
    given.as_bytes().ct_eq(digest(secret).as_bytes()).into()
}

/// Returns `BYTES` bytes from the system's secure source, in hexadecimal.
pub(crate) fn random_hex<const BYTES: usize>() -> io::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_for_other_machines_takes_any_host_and_still_needs_the_token() {
        let auth = Auth::new(false).unwrap();
        let mut headers = HeaderMap::new();
        headers.insert(header::HOST, "build-box".parse().unwrap());
        assert!(auth.check_site(&headers).is_ok());
        assert!(auth.access(&headers, false).is_err());
        headers.insert(header::COOKIE, auth.cookie().parse().unwrap());
        assert!(matches!(auth.access(&headers, false), Ok(Access::Read)));
    }
}
