//! Gives an agent that uses Bedrock its AWS profile, and none of the user's others.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ralph_model::{Diagnostic, Host};
use ralph_process::{Access, expand, secrets};

use super::helper::Helpers;

/// Each file, by the variable that moves it and by its usual place.
const FILES: [[&str; 2]; 2] = [
    ["$AWS_CONFIG_FILE", "~/.aws/config"],
    ["$AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"],
];
/// The SDKs keep and refresh a browser login there, for a profile that has such a key.
const CACHES: [(&str, &str); 2] = [
    ("sso_", "~/.aws/sso/cache"),
    ("login_session", "~/.aws/login/cache"),
];
const TOKEN_FILES: [&str; 2] = [
    "$AWS_WEB_IDENTITY_TOKEN_FILE",
    "$AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

pub(super) fn pass(
    profile: Option<&str>,
    region: Option<String>,
    helpers: &mut Helpers,
    access: &mut Access,
) -> Result<(), Diagnostic> {
    let read = |places: &[&str; 2]| {
        let path = places.iter().find_map(|it| expand(it.as_ref()))?;
        Some((std::fs::read_to_string(&path).ok()?, path))
    };
    let files: Vec<(String, PathBuf)> = FILES.iter().filter_map(read).collect();
    let texts = Vec::from_iter(files.iter().map(|it| it.0.as_str()));
    let wanted = needed_sections(&texts, profile.unwrap_or("default"));
    let mut regions = BTreeSet::from_iter(region);
    for (text, path) in &files {
        let mut kept = String::new();
        for line in lines(text).filter(|it| wanted.contains(&it.section)) {
            match line.key {
                "credential_process" => {
                    kept += &format!(
                        "credential_process = {}\n",
                        helpers.serve(line.value, access)?
                    );
                    continue;
                }
                "region" | "sso_region" => _ = regions.insert(line.value.to_owned()),
                "aws_secret_access_key" | "aws_session_token" => secrets::learn(line.value),
                "web_identity_token_file" => access.readable.push(line.value.into()),
                _ => {}
            }
            let caches = CACHES.iter().filter(|(key, _)| line.key.starts_with(key));
            access
                .state
                .extend(caches.filter_map(|(_, cache)| expand(cache.as_ref())));
            kept.extend([line.text, "\n"]);
        }
        access.copies.insert(path.clone(), kept);
    }
    access.variables.push("AWS_*".to_owned());
    access
        .readable
        .extend(TOKEN_FILES.iter().filter_map(|it| expand(it.as_ref())));
    access.hosts.extend(hosts(regions));
    Ok(())
}

fn hosts(mut regions: BTreeSet<String>) -> Vec<Host> {
    if regions.is_empty() {
        regions.insert("us-east-1".to_owned());
    }
    let in_region = |region: &String| {
        let services = ["bedrock", "bedrock-runtime", "oidc", "portal.sso", "sts"];
        let hosts = services.map(|it| format!("{it}.{region}.amazonaws.com"));
        hosts
            .into_iter()
            .chain([format!("bedrock-mantle.{region}.api.aws")])
    };
    let names = regions
        .iter()
        .flat_map(in_region)
        .chain(["sts.amazonaws.com".to_owned()]);
    names.flat_map(|it| it.parse()).collect()
}

/// A line of one of AWS's files.
struct Line<'a> {
    /// Its section's name, without the word `profile`.
    section: String,
    text: &'a str,
    key: &'a str,
    value: &'a str,
}

/// All but the comments, which may hold old keys.
fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let text = text.trim_start_matches('\u{feff}');
    let kept = text
        .lines()
        .filter(|it| !it.trim_start().starts_with(['#', ';']));
    kept.scan(String::new(), |section, text| {
        if let Some((name, _)) = text
            .trim()
            .strip_prefix('[')
            .and_then(|it| it.split_once(']'))
        {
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

/// The profile, and the sections that it refers to.
fn needed_sections(files: &[&str], profile: &str) -> BTreeSet<String> {
    let mut wanted = BTreeSet::new();
    let mut pending = vec![profile.to_owned()];
    while let Some(section) = pending.pop() {
        if !wanted.insert(section.clone()) {
            continue;
        }
        let own = files
            .iter()
            .flat_map(|it| lines(it))
            .filter(|it| it.section == section);
        pending.extend(own.filter_map(|line| match line.key {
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
        let config = "\u{feff}[profile ai]\r\nsource_profile=base\r\n[profile base] # ours\nsso_session = corp\n\
            source_profile = ai\n[sso-session corp]\n[profile prod]\nsso_session = other\n[sso-session other]";
        let wanted = needed_sections(&[config, "[default]\n[base]\n[prod]"], "ai");
        assert_eq!(Vec::from_iter(wanted), ["ai", "base", "sso-session corp"]);
    }
}
