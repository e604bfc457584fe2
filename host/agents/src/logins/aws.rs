//! Gives an agent that uses Bedrock its AWS profile, and none of the user's others.

use std::collections::BTreeSet;

use ralph_model::Host;
use ralph_process::{Access, expand, secrets};

use super::helper::Helpers;

/// AWS's two files of profiles, each with the variable that moves it and its usual place.
const FILES: [[&str; 2]; 2] = [
    ["$AWS_CONFIG_FILE", "~/.aws/config"],
    ["$AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"],
];
/// The directories in which the SDKs keep and refresh a browser login, each with the start of the
/// keys that show a profile to use it.
const CACHES: [(&str, &str); 2] = [
    ("sso_", "~/.aws/sso/cache"),
    ("login_session", "~/.aws/login/cache"),
];
/// The variables that name a file with a token.
const TOKEN_FILES: [&str; 2] = [
    "$AWS_WEB_IDENTITY_TOKEN_FILE",
    "$AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

/// Gives the agent copies of AWS's files that hold only its profile, and what that profile needs.
pub(super) fn pass(
    profile: Option<&str>,
    region: Option<String>,
    helpers: &mut Helpers,
    access: &mut Access,
) -> std::io::Result<()> {
    let read = |places: &[&str; 2]| {
        let path = places.iter().find_map(|place| expand(place.as_ref()))?;
        Some((std::fs::read_to_string(&path).ok()?, path))
    };
    let files = Vec::from_iter(FILES.iter().filter_map(read));
    let texts = Vec::from_iter(files.iter().map(|(text, _)| text.as_str()));
    let wanted = needed_sections(&texts, profile.unwrap_or("default"));
    let mut regions = BTreeSet::from_iter(region);
    for (text, path) in &files {
        let mut copy = String::new();
        for line in lines(text).filter(|line| wanted.contains(&line.section)) {
            match line.key {
                "credential_process" => {
                    let replacement = helpers.serve(line.value, access)?;
                    copy += &format!("credential_process = {replacement}\n");
                    continue;
                }
                "region" | "sso_region" => _ = regions.insert(line.value.to_owned()),
                "aws_secret_access_key" | "aws_session_token" => secrets::learn(line.value),
                "web_identity_token_file" => access.readable.push(line.value.into()),
                _ => {}
            }
            if let Some((_, cache)) = CACHES.iter().find(|(key, _)| line.key.starts_with(key)) {
                access.state.extend(expand(cache.as_ref()));
            }
            copy.extend([line.text, "\n"]);
        }
        access.copies.insert(path.clone(), copy);
    }
    access.variables.push("AWS_*".to_owned());
    let token_files = TOKEN_FILES.iter().filter_map(|it| expand(it.as_ref()));
    access.readable.extend(token_files);
    access.hosts.extend(hosts(regions));
    Ok(())
}

/// Returns the hosts of Bedrock, and of AWS's services for logging in, in these regions.
fn hosts(mut regions: BTreeSet<String>) -> Vec<Host> {
    if regions.is_empty() {
        regions.insert("us-east-1".to_owned());
    }
    let mut names = Vec::new();
    for region in regions {
        let services = ["bedrock", "bedrock-runtime", "oidc", "portal.sso", "sts"];
        names.extend(services.map(|service| format!("{service}.{region}.amazonaws.com")));
        names.push(format!("bedrock-mantle.{region}.api.aws"));
    }
    names.push("sts.amazonaws.com".to_owned());
    names.iter().flat_map(|name| name.parse()).collect()
}

/// A line of one of AWS's files.
struct Line<'a> {
    /// The name of its section, without the word `profile`.
    section: String,
    text: &'a str,
    key: &'a str,
    value: &'a str,
}

/// Splits one of AWS's files into lines. Comments are left out, since they may hold old keys.
fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let text = text.trim_start_matches('\u{feff}');
    let kept = text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']));
    kept.scan(String::new(), |section, text| {
        let header = text.trim().strip_prefix('[');
        if let Some((name, _)) = header.and_then(|rest| rest.split_once(']')) {
            let words = name.split_whitespace().skip_while(|it| *it == "profile");
            *section = Vec::from_iter(words).join(" ").replace('"', "");
        }
        let (key, value) = text.split_once('=').unwrap_or_default();
        Some(Line {
            section: section.clone(),
            text,
            key: key.trim(),
            value: value.trim(),
        })
    })
}

/// Returns the names of the profile and of every section that it refers to, directly or not.
fn needed_sections(files: &[&str], profile: &str) -> BTreeSet<String> {
    let mut wanted = BTreeSet::new();
    let mut pending = vec![profile.to_owned()];
    while let Some(section) = pending.pop() {
        if !wanted.insert(section.clone()) {
            continue;
        }
        let all = files.iter().flat_map(|text| lines(text));
        let section_lines = all.filter(|line| line.section == section);
        pending.extend(section_lines.filter_map(|line| match line.key {
            "source_profile" => Some(line.value.to_owned()),
            "sso_session" => Some(format!("sso-session {}", line.value)),
            "services" => Some(format!("services {}", line.value)),
            _ => None,
        }));
    }
    wanted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_brings_what_it_refers_to_and_no_other() {
        let config = "\u{feff}[profile ai]\r\nsource_profile=base\r\n\
            [profile base] # ours\nsso_session = corp\nsource_profile = ai\n[sso-session corp]\n\
            [profile prod]\nsso_session = other\n[sso-session other]";
        let wanted = needed_sections(&[config, "[default]\n[base]\n[prod]"], "ai");
        assert_eq!(Vec::from_iter(wanted), ["ai", "base", "sso-session corp"]);
    }
}
