//! Gives an agent that uses Vertex AI the user's Google Cloud credentials.

use std::path::Path;

use ralph_model::Host;
use ralph_process::{Access, expand};
use serde_json::Value;

/// Where Google's libraries look for the file of credentials, in order.
pub(super) const FILE_SOURCES: [&str; 3] = [
    "$GOOGLE_APPLICATION_CREDENTIALS",
    "$CLOUDSDK_CONFIG/application_default_credentials.json",
    "~/.config/gcloud/application_default_credentials.json",
];
/// The variables that can name the region.
pub(super) const REGION_SOURCES: [&str; 3] = [
    "$CLOUD_ML_REGION",
    "$GOOGLE_CLOUD_LOCATION",
    "$VERTEX_LOCATION",
];

/// Lets the agent read the file of credentials, and reach Google's hosts.
pub(super) fn pass(file: Option<String>, region: Option<String>, access: &mut Access) {
    // Settings may name any file, so only one that holds Google's credentials is shown.
    let file = file.and_then(|path| expand(path.as_ref()));
    access.readable.extend(file.filter(|it| is_credentials(it)));
    let variable = "GOOGLE_APPLICATION_CREDENTIALS".to_owned();
    access.variables.push(variable);
    let regional = region.map(|region| format!("{region}-aiplatform"));
    let services = ["aiplatform", "oauth2", "sts", "iamcredentials", "www"];
    for service in services.into_iter().chain(regional.as_deref()) {
        let host = format!("{service}.googleapis.com").parse::<Host>();
        access.hosts.extend(host);
    }
}

fn is_credentials(path: &Path) -> bool {
    let bytes = std::fs::read(path).unwrap_or_default();
    serde_json::from_slice::<Value>(&bytes).is_ok_and(|json| json["type"].is_string())
}
