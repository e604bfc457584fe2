//! An application with the plugin `courier`, and a web server on loopback, for tests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use ralph_config::Project;
use ralph_model::PluginUse;
use ralph_process::Interrupt;
use ralph_runtime::{Catalog, Plugin, Runtime};
use serde_json::Value;
use tempfile::TempDir;

use crate::{App, Frontend, Notice};

/// The longest that a test waits for anything.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

/// The one runtime of these tests. Its compiled code is cached beside the test program.
static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/plugins/courier.wasm");
    let mut catalog = Catalog::default();
    catalog.add(Plugin::open(&file).unwrap());
    let program = std::env::current_exe().unwrap();
    let cache = program.with_file_name("compile-cache");
    Arc::new(Runtime::new(catalog, cache, |_, _| {}).unwrap())
});

/// A front end that keeps the warnings.
#[derive(Default)]
pub(crate) struct Warnings(pub Mutex<Vec<String>>);

impl Frontend for Warnings {
    fn notify(&self, notice: Notice<'_>) {
        if let Notice::Warning(text) = notice {
            self.0.lock().unwrap().push(text.to_owned());
        }
    }
}

/// An application whose project is an empty directory.
pub(crate) struct Fixture {
    pub app: App,
    pub warnings: Arc<Warnings>,
    _root: TempDir,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&project).unwrap();
        let warnings = Arc::new(Warnings::default());
        let app = App {
            home: root.path().join("home"),
            project: Project {
                root: project,
                ..Project::default()
            },
            library: Arc::default(),
            runtime: Arc::clone(&RUNTIME),
            interrupt: Interrupt::new().unwrap(),
            frontend: warnings.clone(),
        };
        Self {
            app,
            warnings,
            _root: root,
        }
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.app.project.root.join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
}

/// Returns `courier` with these settings.
pub(crate) fn courier(settings: Value) -> PluginUse {
    PluginUse {
        name: "courier".to_owned(),
        settings,
    }
}

/// A web server that answers each request once the test has given it a response.
pub(crate) struct Server {
    pub url: String,
    requests: Receiver<String>,
    responses: Sender<String>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (received, requests) = mpsc::channel();
        let (responses, to_send) = mpsc::channel::<String>();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = received.send(read_request(&stream));
                let Ok(response) = to_send.recv() else { return };
                let _ = stream.write_all(response.as_bytes());
            }
        });
        Self {
            url,
            requests,
            responses,
        }
    }

    /// Queues a response. `head` is its status, and perhaps headers on further lines.
    pub(crate) fn answer(&self, head: &str, body: &str) {
        let head = head.replace('\n', "\r\n");
        let length = body.len();
        let response = format!("HTTP/1.1 {head}\r\ncontent-length: {length}\r\n\r\n{body}");
        self.responses.send(response).unwrap();
    }

    /// Waits for the next request, and returns all its text.
    pub(crate) fn request(&self) -> String {
        self.requests.recv_timeout(DEADLINE).unwrap()
    }

    /// Takes the requests that have come so far.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

fn read_request(stream: &TcpStream) -> String {
    let mut reader = BufReader::new(stream);
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") && reader.read_line(&mut text).unwrap() > 0 {}
    let length = text
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "));
    let length = length.map_or(0, |it| it.parse().unwrap());
    reader.take(length).read_to_string(&mut text).unwrap();
    text
}

#[track_caller]
pub(crate) fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}
