//! Who may look, and who may act.

use std::sync::{Mutex, PoisonError};

use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use ralph_model::{Diagnostic, Host, digest};
use subtle::ConstantTimeEq;

use crate::random_hex;
use crate::routes::Refusal;

const COOKIE: &str = "ralph-dashboard";

pub(crate) struct Gate {
    pub token: String,
    /// Stands for the token once, where that would be seen: in a browser's arguments.
    ticket: Mutex<Option<String>>,
    /// It listens on loopback.
    pub is_local: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Looks,
    Acts,
}

/// Digests have one length, so not even a secret's length shows in the time taken.
fn is_same(given: &str, secret: &str) -> bool {
    digest(given)
        .as_bytes()
        .ct_eq(digest(secret).as_bytes())
        .into()
}

impl Gate {
    pub(crate) fn new(is_local: bool) -> Result<Self, Diagnostic> {
        Ok(Self {
            token: random_hex::<24>()?,
            ticket: Mutex::default(),
            is_local,
        })
    }

    pub(crate) fn issue_ticket(&self) -> Result<String, Diagnostic> {
        Ok(self
            .ticket
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(random_hex::<24>()?)
            .clone())
    }

    pub(crate) fn redeem(&self, given: &str) -> bool {
        self.ticket
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take_if(|it| is_same(given, it))
            .is_some()
    }

    pub(crate) fn is_token(&self, given: &str) -> bool {
        is_same(given, &self.token)
    }

    /// It serves only for looking, since a browser sends it to every port of the host.
    fn pass(&self) -> String {
        format!(
            "{COOKIE}-{}={}",
            &digest(digest(&self.token))[..8],
            digest(&self.token)
        )
    }

    pub(crate) fn cookie(&self) -> String {
        format!("{}; Path=/; HttpOnly; SameSite=Strict", self.pass())
    }

    /// Keeps out other web pages, even one whose name has been pointed at this machine.
    pub(crate) fn check_site(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let text = |name: HeaderName| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let forbidden = |message| {
            Err(Refusal(
                StatusCode::FORBIDDEN,
                Diagnostic::new(
                    message,
                    "Use the address that `ralph dashboard` has printed.",
                ),
            ))
        };
        let host = text(header::HOST).unwrap_or_default();
        if self.is_local && !host.parse::<Host>().is_ok_and(|it| it.is_loopback()) {
            return forbidden("`Host` does not name this machine");
        }
        match text(header::ORIGIN) {
            Some(origin)
                if !origin
                    .split_once("://")
                    .is_some_and(|it| it.1.eq_ignore_ascii_case(host)) =>
            {
                forbidden("`Origin` is another site")
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn access(
        &self,
        headers: &HeaderMap,
        has_token_in_address: bool,
    ) -> Result<Access, Refusal> {
        let texts = |name| {
            headers
                .get_all(name)
                .into_iter()
                .filter_map(|it| it.to_str().ok())
        };
        let mut bearers = texts(header::AUTHORIZATION)
            .filter_map(|it| it.split_once(' '))
            .filter(|it| it.0.eq_ignore_ascii_case("bearer"));
        let mut cookies = texts(header::COOKIE).flat_map(|it| it.split(';'));
        if bearers.any(|it| self.is_token(it.1.trim())) {
            Ok(Access::Acts)
        } else if has_token_in_address || cookies.any(|it| is_same(it.trim(), &self.pass())) {
            Ok(Access::Looks)
        } else {
            Err(lacks_token())
        }
    }
}

pub(crate) fn lacks_token() -> Refusal {
    Refusal(
        StatusCode::UNAUTHORIZED,
        Diagnostic::new(
            "that needs the dashboard's token",
            "Open the whole address that `ralph dashboard` has printed.",
        ),
    )
}
