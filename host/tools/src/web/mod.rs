//! Visiting and downloading.

mod client;
mod page;
mod search;

use std::io::{self, Read, Seek};
use std::time::{Duration, Instant};

use ralph_model::text;
use serde_json::json;
use ureq::http::Response;
use url::Url;

use self::client::Refusal;
use crate::arguments::Arguments;
use crate::reply::Answer;
use crate::{Reply, Toolbox};

const MOST_REDIRECTS: usize = 10;

struct Fetched {
    url: Url,
    response: Response<ureq::Body>,
}

impl Fetched {
    fn content_type(&self) -> String {
        header(&self.response, "content-type")
            .unwrap_or_default()
            .to_owned()
    }
}

impl Toolbox {
    pub(crate) fn visit(&self, arguments: &Arguments) -> Answer {
        let with_links =
            arguments.flag("with_links", self.services.settings.web_visit.extract_links)?;
        self.with_page(arguments.text("url")?, |fetched| {
            let (content_type, mut bytes, most) = (fetched.content_type(), Vec::new(), self.most_bytes());
            fetched.response.body_mut().as_reader().take(most.saturating_add(1)).read_to_end(&mut bytes)?;
            let page = page::read(&bytes, &content_type, &fetched.url)
                .ok_or_else(|| Refusal::new("unsupported_content", format!("`{content_type}` is not text. `download_url` saves it.")))?;
            let shown = text::head(&page.text, self.result_limit);
            let mut result = json!({
                "status": "ok", "title": page.title, "effective_url": fetched.url.as_str(), "content_type": content_type, "text": shown,
                "truncated": page.is_cut || bytes.len() as u64 > most || shown.len() < page.text.len(),
            });
            if with_links {
                result["links"] = page.links.into();
            }
            Ok(result.into())
        })
    }

    pub(crate) fn download(&self, arguments: &Arguments) -> Answer {
        let path = arguments.text("output_path")?;
        let (place, most) = (self.locate_to_write(path)?, self.most_bytes());
        self.with_page(arguments.text("url")?, |fetched| {
            let mut saved = tempfile::tempfile()?;
            let length = io::copy(&mut fetched.response.body_mut().as_reader().take(most.saturating_add(1)), &mut saved)?;
            if length > most {
                return Err(Refusal::new("too_large", format!("It has more than the {most} bytes that `web_visit.max_bytes` allows.")));
            }
            let _editing = crate::lock(&self.state.editing);
            place.files.write_with(&place.path, 0o666, |file| saved.rewind().and_then(|()| io::copy(&mut saved, file)).map(drop))?;
Ok(json!({
                "status": "ok", "effective_url": fetched.url.as_str(), "content_type": fetched.content_type(), "output_path": path, "bytes_written": length,
            })
            .into())
        })
    }

    fn most_bytes(&self) -> u64 {
        self.services
            .settings
            .web_visit
            .max_bytes
            .map_or(2 << 20, u64::from)
    }

    fn with_page(
        &self,
        url: &str,
        work: impl FnOnce(&mut Fetched) -> Result<Reply, Refusal>,
    ) -> Answer {
        let (mut last_url, mut status) = (url.trim().to_owned(), None);
        let done = self.fetch(&mut last_url).and_then(|mut fetched| {
            match status.insert(fetched.response.status()) {
                status if status.is_success() => work(&mut fetched),
                status => Err(Refusal::new(
                    "http_error",
                    format!("The server answered {status}."),
                )),
            }
        });
        Ok(done.unwrap_or_else(|Refusal { kind, message }| {
            let status = status.map(|it| it.as_u16());
            Reply::from(json!({"status": kind, "error": message, "effective_url": text::head(&last_url, 2000), "http_status": status})).failed()
        }))
    }

    /// Each redirect is checked as the first address is. `last_url` follows them.
    fn fetch(&self, last_url: &mut String) -> Result<Fetched, Refusal> {
        let settings = &self.services.settings.web_visit;
        let (started, limit) = (
            Instant::now(),
            Duration::from_millis(
                settings
                    .timeout_ms
                    .map_or(15_000, u64::from)
                    .min(86_400_000),
            ),
        );
        let mut url = Url::parse(last_url)?;
        for _ in 0..=MOST_REDIRECTS {
            let may_be_private = |host: &_| {
                settings.allow_private_networks
                    || settings.private_hosts.iter().any(|it| it.covers(host))
            };
            let response = self
                .client(
                    &url,
                    limit.saturating_sub(started.elapsed()),
                    may_be_private,
                )?
                .get(url.as_str())
                .call()?;
            let Some(location) =
                header(&response, "location").filter(|_| response.status().is_redirection())
            else {
                return Ok(Fetched { url, response });
            };
            url = url.join(location)?;
            *last_url = url.to_string();
        }
        Err(Refusal::new(
            "unreachable",
            format!("It redirects more than {MOST_REDIRECTS} times."),
        ))
    }
}

fn header<'a>(response: &'a Response<ureq::Body>, name: &str) -> Option<&'a str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}
