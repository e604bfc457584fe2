//! Checks what a plugin asks for against the grants in its manifest.

use ralph_model::{Agent, Grants, Host, PluginUse};

use crate::attempt::ProgramRequest;
use crate::limits::{Violation, ensure};

/// Checks that the adapter may start this program, and change the variables that it names.
pub(crate) fn check_program(
    agent: &Agent,
    grants: &Grants,
    request: &ProgramRequest,
) -> Result<(), Violation> {
    let program = &request.program;
    let is_users_choice = agent.command.first() == Some(program);
    if !grants.programs.contains(program) && !is_users_choice {
        return Err(Violation::Program(program.clone()));
    }
    let set = request.env.iter().chain(&request.merged_env);
    for name in set.map(|(name, _)| name).chain(&request.unset) {
        if name.contains('=') || !grants.allows_variable(name) {
            return Err(Violation::Variable(name.clone()));
        }
    }
    Ok(())
}

/// Checks that the adapter may send a request to `url`, and returns the variable whose key goes
/// there, if any does.
pub(crate) fn key_variable<'a>(
    agent: &'a Agent,
    grants: &'a Grants,
    url: &str,
) -> Result<Option<&'a str>, Violation> {
    ensure(!grants.keys.is_empty(), Violation::Url(url.to_owned()))?;
    let base_url = agent.base_url.as_deref();
    let variable = route(base_url, agent.key_variable.as_deref(), grants, url)?;
    // What is on this machine may be a gateway to the granted host. No other gets its key.
    let is_local = url.parse::<Host>().is_ok_and(|host| host.is_loopback());
    Ok(variable.or(grants.key_variables().next().filter(|_| is_local)))
}

/// The same as [`key_variable`], for a work source or an observer.
pub(crate) fn service_key_variable<'a>(
    plugin: &'a PluginUse,
    grants: &'a Grants,
    url: &str,
) -> Result<Option<&'a str>, Violation> {
    let has_one_host = plugin.base_url().is_some() || grants.keys.len() == 1;
    let users_key = plugin.key_variable().filter(|_| has_one_host);
    route(plugin.base_url(), users_key, grants, url)
}

/// Checks that `url` is on a host in the grant `keys` or on that of the user's `base_url`, and
/// returns the variable with that host's key. `users_key` is the one that the user has named.
fn route<'a>(
    base_url: Option<&str>,
    users_key: Option<&'a str>,
    grants: &'a Grants,
    url: &str,
) -> Result<Option<&'a str>, Violation> {
    let refusal = || Violation::Url(url.to_owned());
    let host: Host = url.parse().map_err(|_| refusal())?;
    let is_plain_https = url.starts_with("https://") && host.port == Some(443);
    let granted = grants.keys.get(&host.name).filter(|_| is_plain_https);
    let granted_key = granted.map(String::as_str).filter(|it| !it.is_empty());

    let is_base = base_url.is_some_and(|base| {
        let is_same_scheme = base.split(':').next() == url.split(':').next();
        is_same_scheme && base.parse::<Host>().is_ok_and(|it| it == host)
    });
    ensure(is_base || granted.is_some(), refusal())?;
    // Where there is a `base_url`, the user's key is for that host alone.
    let users_key = users_key.filter(|_| is_base || base_url.is_none());
    Ok(users_key.or(granted_key))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRANTED: &str = "https://granted.example/v1";
    const OTHER: &str = "https://other.example/v1";
    const LOCAL: &str = "http://localhost:1/v1";

    #[track_caller]
    fn check(base_url: Option<&str>, users_key: Option<&str>, url: &str, expected: &str) {
        let grants = Grants {
            keys: [("granted.example".into(), "USUAL".into())].into(),
            ..Grants::default()
        };
        let agent = Agent {
            base_url: base_url.map(Into::into),
            key_variable: users_key.map(Into::into),
            ..Agent::default()
        };
        let found = match key_variable(&agent, &grants, url) {
            Ok(variable) => variable.unwrap_or("none"),
            Err(_) => "refused",
        };
        assert_eq!(found, expected);
    }

    #[test]
    fn a_key_goes_only_to_the_host_that_it_is_for() {
        check(None, None, GRANTED, "USUAL");
        check(None, Some("OWN"), GRANTED, "OWN");
        check(Some(OTHER), None, OTHER, "none");
        check(Some(OTHER), Some("OWN"), OTHER, "OWN");
        check(Some(OTHER), Some("OWN"), GRANTED, "USUAL");
        check(Some(LOCAL), None, LOCAL, "USUAL");
    }

    #[test]
    fn a_service_gets_no_key_that_is_for_another_host() {
        const OPEN: &str = "https://open.example/";
        let keys = [("granted.example", "USUAL"), ("open.example", "")];
        let grants = Grants {
            keys: keys.map(|(host, name)| (host.into(), name.into())).into(),
            ..Grants::default()
        };
        for (base_url, users_key, url, expected) in [
            (None, None, GRANTED, "USUAL"),
            (None, None, OPEN, "none"),
            (None, Some("OWN"), OPEN, "none"),
            (Some(OPEN), Some("OWN"), OPEN, "OWN"),
            (Some(OPEN), Some("OWN"), GRANTED, "USUAL"),
            (Some(LOCAL), None, LOCAL, "none"),
            (Some(LOCAL), Some("OWN"), OTHER, "refused"),
        ] {
            let plugin = PluginUse {
                name: String::new(),
                settings: serde_json::json!({"base_url": base_url, "api_key_env": users_key}),
            };
            let found = service_key_variable(&plugin, &grants, url);
            let found = found.map_or("refused", |variable| variable.unwrap_or("none"));
            assert_eq!(found, expected, "{base_url:?} {users_key:?} {url}");
        }
    }

    #[test]
    fn any_other_address_is_refused() {
        check(Some(LOCAL), None, OTHER, "refused");
        check(Some(LOCAL), None, "http://granted.example/", "refused");
        check(
            Some(LOCAL),
            None,
            "https://granted.example:8443/",
            "refused",
        );
        check(Some(LOCAL), None, "http://localhost:2/v1", "refused");
        let disguised = "https://granted.example@evil.example/";
        check(Some(LOCAL), None, disguised, "refused");
    }
}
