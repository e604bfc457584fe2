//! Checks what an adapter asks for against the grants in its manifest.

use ralph_model::{Agent, Grants, Host};

use crate::attempt::ProgramRequest;
use crate::limits::Violation;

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
///
/// An adapter may reach the hosts in its `keys` grant, and the user's `base_url` for the agent.
pub(crate) fn key_variable<'a>(
    agent: &'a Agent,
    grants: &'a Grants,
    url: &str,
) -> Result<Option<&'a String>, Violation> {
    let refusal = || Violation::Url(url.to_owned());
    let host: Host = url.parse().map_err(|_| refusal())?;
    let is_plain_https = url.starts_with("https://") && host.port == Some(443);
    let granted_key = grants.keys.get(&host.name).filter(|_| is_plain_https);
    let users_key = agent.key_variable.as_ref();

    let base_url = agent.base_url.as_deref().unwrap_or_default();
    let base_host = base_url.parse::<Host>().ok();
    let is_same_scheme = base_url.split(':').next() == url.split(':').next();
    let is_base = is_same_scheme && base_host.as_ref() == Some(&host);
    if is_base && !grants.keys.is_empty() {
        // What is on this machine may be a gateway to the granted host. No other gets its key.
        let gateway_key = grants.keys.values().next().filter(|_| host.is_loopback());
        return Ok(users_key.or(granted_key).or(gateway_key));
    }
    let granted_key = granted_key.ok_or_else(refusal)?;
    // Where there is a `base_url`, the user's key is for that host alone.
    let users_key = users_key.filter(|_| base_host.is_none());
    Ok(users_key.or(Some(granted_key)))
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
            Ok(variable) => variable.map_or("none", String::as_str),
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
