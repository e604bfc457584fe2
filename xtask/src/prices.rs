//! Renews the bundled list of models' prices, from the newest release of LiteLLM.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::Value;

const LIST: &str = "host/model/src/prices.tsv";
/// The file that holds the list's licence.
pub(crate) const LICENCE: &str = "host/model/src/prices.license";
/// The path of the prices inside LiteLLM's wheel.
const SOURCE: &str = "litellm/model_prices_and_context_window_backup.json";
/// The makers of models. Those who resell them have other prices for the same names.
const PROVIDERS: [&str; 10] = [
    "anthropic",
    "dashscope",
    "deepseek",
    "gemini",
    "minimax",
    "mistral",
    "moonshot",
    "openai",
    "xai",
    "zai",
];
const PRICE_KEYS: [&str; 4] = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
];

/// Downloads LiteLLM with pip, and rewrites the list and its licence.
pub(crate) fn refresh(root: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let python = |arguments: &[&str]| -> Result<()> {
        let status = Command::new("python3")
            .args(arguments)
            .current_dir(&directory)
            .status()?;
        ensure!(status.success(), "`python3 {}` failed", arguments.join(" "));
        Ok(())
    };
    python(&[
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--only-binary=:all:",
        "litellm",
    ])?;
    let wheel = fs::read_dir(directory.path())?
        .next()
        .context("pip saved no file")??
        .file_name();
    let wheel = wheel.to_string_lossy();
    python(&["-m", "zipfile", "--extract", &wheel, "."])?;
    let models: BTreeMap<String, Value> =
        serde_json::from_slice(&fs::read(directory.path().join(SOURCE))?)?;

    let version = wheel
        .split('-')
        .nth(1)
        .context("the wheel's name has no version")?;
    let licence = fs::read_to_string(
        directory
            .path()
            .join(format!("litellm-{version}.dist-info/licenses/LICENSE")),
    )?;
    let licence = &licence[licence
        .find("MIT License")
        .context("its licence has changed")?..];
    fs::write(
        root.join(LICENCE),
        format!("The list of prices comes from LiteLLM.\n\n{licence}"),
    )?;
    let mut text = format!(
        "# US dollars for a million tokens: input, output, cache read, cache write.\n\
         # Written by `cargo xtask prices`.\n\
         # Source: LiteLLM {version} (https://github.com/BerriAI/litellm), \
         copyright 2023 Berri AI, MIT licence.\n\
         # Date: {}\n",
        jiff::Timestamp::now().strftime("%F")
    );
    let rows = BTreeMap::from_iter(models.iter().filter_map(|(name, model)| row(name, model)));
    ensure!(
        rows.len() > 100,
        "only {} models were found: has the format changed?",
        rows.len()
    );
    for (name, prices) in &rows {
        writeln!(text, "{name}\t{}", prices.trim_end())?;
    }
    println!("{} models, from LiteLLM {version}", rows.len());
    Ok(fs::write(root.join(LIST), text)?)
}

/// Returns a model's name and its columns of prices, or `None` if the list should leave it out.
fn row<'a>(name: &'a str, model: &Value) -> Option<(&'a str, String)> {
    let provider = model["litellm_provider"]
        .as_str()
        .filter(|it| PROVIDERS.contains(it))?;
    let name = name.strip_prefix(&format!("{provider}/")).unwrap_or(name);
    let is_chat = ["chat", "responses"].iter().any(|it| model["mode"] == *it);
    let per_million = |per_token: f64| (per_token * 1e12).round() / 1e6;
    let prices = PRICE_KEYS.map(|key| model[key].as_f64().map(per_million));
    // A free trial would make the whole family look free.
    let is_paid = matches!(prices, [Some(input), Some(output), ..] if input > 0.0 && output > 0.0);
    let columns = prices.map(|price| price.map(|it| it.to_string()).unwrap_or_default());
    (is_chat && is_paid && !name.contains([':', '/'])).then(|| (name, columns.join("\t")))
}
