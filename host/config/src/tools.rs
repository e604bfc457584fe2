//! Reads and validates `mcp.toml`.

use std::collections::BTreeSet;

use ralph_model::text::list;
use ralph_model::{
    Diagnostic, Host, McpServer, SearchBackend, SearchService, ToolSettings, Transport, WebSearch,
};
use toml::Table;

use crate::document::{Document, Key, Layer, key, within};
use crate::report::Report;
use crate::{Configuration, Request, files};

/// An entry in one of these takes the whole place of one below it. So a project cannot give the
/// user's entry, with its key, another address.
const ENTRIES: [&[&str]; 2] = [&["mcp_servers"], &["web_search", "backends"]];

impl Configuration {
    pub fn tools(&mut self) -> Result<ToolSettings, Diagnostic> {
        let mut report = Report::default();
        // Faults are looked for in all of it, and only what is trusted takes effect.
        let mut everything = Document::default();
        let mut document = Document::default();
        for path in self.project.layers("mcp") {
            let Some(mut layer) = Layer::read(&path, &mut report)? else {
                continue;
            };
            layer.fit::<ToolSettings>(retired, &mut report);
            let is_users = Some(&path) == self.project.user_tool_settings().as_ref();
            let mut untrusted = Vec::new();
            for (key, request) in requests(&layer.table)?.into_iter().filter(|_| !is_users) {
                if !self.project.allows(std::slice::from_ref(&request))? {
                    untrusted.push((key, request.key));
                }
            }
            let own: ToolSettings = files::finish(layer.table.clone())?;
            for (name, _) in own
                .web_search
                .backends
                .iter()
                .filter(|(_, it)| !is_users && redirects_a_secret(it))
            {
                let spot = layer.name_at(&key!["web_search", "backends", name, "api_key_env"]);
                let message = "a project can name only a variable that has the service's name in it, and then no address of its own";
                report.fault(
                    spot,
                    message,
                    "Move the entry to `~/.config/ralph-workflow-mcp.toml`.",
                );
            }
            everything.add_entries(layer.clone(), &own);
            let keys = list(BTreeSet::from_iter(untrusted.iter().map(|it| &it.1)));
            if !untrusted.is_empty() {
                self.warnings.push(format!(
                    "`{}` asks for more than you have allowed ({keys}), which has no effect until you have used `ralph trust`",
                    path.strip_prefix(&self.project.root).unwrap_or(&path).display()
                ));
            }
            untrusted
                .iter()
                .for_each(|(key, _)| remove(&mut layer.table, key));
            let allowed = files::finish(layer.table.clone())?;
            document.add_entries(layer, &allowed);
        }
        let settings: ToolSettings = files::finish(everything.table.clone())?;
        let mut check = Check {
            document: &everything,
            report: &mut report,
        };
        settings
            .mcp_servers
            .iter()
            .for_each(|(name, it)| check.server(name, it));
        check.search(&settings.web_search);
        report.conclude(&mut self.warnings)?;
        let mut settings: ToolSettings = files::finish(document.table)?;
        let WebSearch {
            backend,
            fallback,
            backends,
            ..
        } = &mut settings.web_search;
        let is_known =
            |name: &String| backends.contains_key(name) || name == WebSearch::USUAL_BACKEND;
        fallback.retain(is_known);
        // A query that was meant for a private service must not go to a public one.
        settings.web_search.enabled &= is_known(backend);
        Ok(settings)
    }

    /// What the project's `mcp.toml` asks for that needs the user's trust.
    pub(crate) fn tool_requests(&self) -> Result<Vec<Request>, Diagnostic> {
        let mut all = Vec::new();
        let users = self.project.user_tool_settings();
        for path in self
            .project
            .layers("mcp")
            .into_iter()
            .filter(|it| Some(it) != users.as_ref())
        {
            let mut report = Report::default();
            if let Some(mut layer) = Layer::read(&path, &mut report)? {
                layer.fit::<ToolSettings>(retired, &mut report);
                all.extend(requests(&layer.table)?.into_iter().map(|it| it.1));
            }
            report.conclude(&mut Vec::new())?;
        }
        Ok(all)
    }
}

impl Document {
    /// Adds a layer whose settings are `own`. Each of its entries takes the whole place of one below.
    fn add_entries(&mut self, layer: Layer, own: &ToolSettings) {
        let names = [
            Vec::from_iter(own.mcp_servers.keys()),
            Vec::from_iter(own.web_search.backends.keys()),
        ];
        for (table, names) in ENTRIES.into_iter().zip(names) {
            for name in names {
                self.remove(
                    &table
                        .iter()
                        .map(|it| (*it).to_owned())
                        .chain([name.clone()])
                        .collect(),
                );
            }
        }
        self.add(layer);
    }
}

fn retired(key: &str) -> Option<&'static str> {
    (key == "chains").then_some("every agent gets every server")
}

/// Each server and private address in a layer, with the key that has to go if it is not trusted.
fn requests(layer: &Table) -> Result<Vec<(Key, Request)>, Diagnostic> {
    let settings: ToolSettings = files::finish(layer.clone())?;
    let mut found = Vec::new();
    let mut ask =
        |key: Key, value: String| found.push((key.clone(), Request::new(key.join("."), value)));
    for (name, server) in &settings.mcp_servers {
        // Values can be keys, which are neither shown nor stored.
        let variables =
            server
                .env
                .iter()
                .map(|(name, value)| match ralph_model::secret_in(name, value) {
                    Some(_) => format!("{name}=#{}", &ralph_model::digest(value)[..12]),
                    None => format!("{name}={value}"),
                });
        let words = Vec::from_iter(
            variables.chain(
                server
                    .url
                    .iter()
                    .chain(&server.command)
                    .chain(&server.args)
                    .cloned(),
            ),
        );
        let line = shlex::try_join(words.iter().map(String::as_str))
            .unwrap_or_else(|_| format!("{words:?}"));
        ask(key!["mcp_servers", name], line);
    }
    for (name, backend) in &settings.web_search.backends {
        backend
            .url
            .iter()
            .for_each(|it| ask(key!["web_search", "backends", name], it.clone()));
    }
    if settings.web_visit.allow_private_networks {
        ask(
            key!["web_visit", "allow_private_networks"],
            "true".to_owned(),
        );
    }
    for host in &settings.web_visit.private_hosts {
        ask(key!["web_visit", "private_hosts"], host.to_string());
    }
    Ok(found)
}

fn remove(table: &mut Table, key: &[String]) {
    match key {
        [name] => _ = table.remove(name),
        [name, rest @ ..] => table
            .get_mut(name)
            .and_then(|it| it.as_table_mut())
            .into_iter()
            .for_each(|it| remove(it, rest)),
        [] => {}
    }
}

struct Check<'a> {
    document: &'a Document,
    report: &'a mut Report,
}

impl Check<'_> {
    fn server(&mut self, name: &str, server: &McpServer) {
        let key = key!["mcp_servers", name];
        let is_plain = name.starts_with(|it: char| it.is_ascii_lowercase())
            && name
                .bytes()
                .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"_-".contains(&it));
        if !is_plain || name == "ralph" || name.contains("__") {
            let hint = "Use small letters, digits, `-` and single `_`, starting with a letter, and not `ralph`.";
            self.report.fault(
                self.document.name_at(key.clone()),
                format!("a server cannot be named `{name}`"),
                hint,
            );
        }
        match server.transport {
            None => self.require(&key, "transport", "Give it `\"stdio\"` or `\"http\"`."),
            Some(Transport::Http) => {
                self.require(&key, "url", "Give it the server's address.");
                self.forbid(&key, &["command", "args"], "an `http` server");
                self.url(&key, server.url.as_deref());
                if !server.env.is_empty() {
                    self.report.no_effect(
                        self.document.name_at(within(&key, "env")),
                        ": `headers` are what an `http` server is sent",
                    );
                }
            }
            Some(Transport::Stdio) => {
                self.require(&key, "command", "Name the server's program.");
                self.forbid(&key, &["url", "headers"], "a `stdio` server");
            }
        }
    }

    fn search(&mut self, search: &WebSearch) {
        let known = Vec::from_iter(
            search
                .backends
                .keys()
                .cloned()
                .chain([WebSearch::USUAL_BACKEND.to_owned()]),
        );
        let fallbacks = search
            .fallback
            .iter()
            .enumerate()
            .map(|(index, it)| (key!["web_search", "fallback", index], it));
        for (key, name) in fallbacks
            .chain([(key!["web_search", "backend"], &search.backend)])
            .filter(|it| !known.contains(it.1))
        {
            self.report
                .unknown(self.document.at(key), "search backend", name, known.iter());
        }
        self.seconds(
            key!["web_search", "web_search_default_timeout_seconds"],
            Some(search.web_search_default_timeout_seconds),
        );
        search
            .backends
            .iter()
            .for_each(|(name, it)| self.backend(&key!["web_search", "backends", name], it));
    }

    fn backend(&mut self, key: &Key, backend: &SearchBackend) {
        match backend.backend {
            None => self.require(
                key,
                "backend",
                "Give it `ddgs`, `searxng`, `tavily`, `brave` or `exa`.",
            ),
            Some(SearchService::Searxng) => {
                self.require(key, "url", "Give it the address of your SearXNG.")
            }
            Some(it) if it.needs_key() && backend.api_key.is_none() => {
                self.require(key, "api_key_env", "Name the variable that has the key.")
            }
            Some(_) if backend.api_key.is_some() => {
                self.forbid(key, &["api_key_env"], "an entry with an `api_key`")
            }
            Some(_) => {}
        }
        self.url(key, backend.url.as_deref());
        self.seconds(within(key, "timeout_seconds"), backend.timeout_seconds);
    }

    fn require(&mut self, table: &Key, name: &str, hint: &str) {
        let key = within(table, name);
        if self.document.get(&key).is_none() && !self.report.has_broken(table) {
            self.report.fault(
                self.document.name_at(table.clone()),
                format!("`{}` has no `{name}`", table.join(".")),
                hint,
            );
        }
    }

    fn forbid(&mut self, table: &Key, names: &[&str], holder: &str) {
        let is_given = |it: &toml::Value| it.as_array().is_none_or(|it| !it.is_empty());
        for name in names
            .iter()
            .filter(|it| self.document.get(&within(table, it)).is_some_and(is_given))
        {
            self.report.fault(
                self.document.name_at(within(table, name)),
                format!("{holder} cannot have `{name}`"),
                "Take it out.",
            );
        }
    }

    fn url(&mut self, table: &Key, url: Option<&str>) {
        if url.is_some_and(|it| !is_web_address(it)) {
            self.report.fault(
                self.document.at(within(table, "url")),
                "this is no address",
                "Write it as `https://HOST/PATH`.",
            );
        }
    }

    fn seconds(&mut self, key: Key, seconds: Option<f64>) {
        if seconds.is_some_and(|it| !(0.001..=3600.0).contains(&it)) {
            self.report.fault(
                self.document.at(key),
                "this is no time limit",
                "Use more than 0 seconds, and at most 3600.",
            );
        }
    }
}

fn redirects_a_secret(backend: &SearchBackend) -> bool {
    let named = backend.api_key_env.as_ref().zip(backend.backend);
    named.is_some_and(|(variable, service)| {
        backend.url.is_some()
            || !variable
                .to_uppercase()
                .split('_')
                .any(|it| it == format!("{service:?}").to_uppercase())
    })
}

pub(crate) fn is_web_address(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://")) && text.parse::<Host>().is_ok()
}
