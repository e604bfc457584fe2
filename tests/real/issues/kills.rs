//! Kills, an outage and a rival instance, on a real Gitea.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use super::gitea::Team;
use super::{project, standing};
use crate::support::servers::eventually;
use crate::support::{Env, Output, RALPH};

/// A relay to the server that kills a process once one of its writes has been carried out, and
/// before it hears so.
struct Killer {
    url: String,
    /// The process, and how many more of its writes are answered.
    victim: Arc<Mutex<Option<(Pid, usize)>>>,
}

impl Killer {
    fn before(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let killer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            victim: Arc::default(),
        };
        let server = server.trim_start_matches("http://").to_owned();
        let victim = Arc::clone(&killer.victim);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&server) else {
                    continue;
                };
                let victim = Arc::clone(&victim);
                std::thread::spawn(move || relay(&client, &server, &victim));
            }
        });
        killer
    }

    /// Runs `ralph` again and again, with a kill at a random write, until a run comes to its end.
    /// Returns how many were killed.
    fn harass(&self, env: &Env, args: &[&str], random: &mut fastrand::Rng) -> usize {
        for kills in 0..30 {
            let mut victim = self.victim.lock().unwrap();
            let child = env.start(env.command(RALPH).args(args));
            *victim = Some((Pid::from_child(&child), random.usize(1..3)));
            drop(victim);
            let output = Output::wait(child);
            self.victim.lock().unwrap().take();
            if output.status.is_some() {
                output.exits(0);
                return kills;
            }
            env.await_supervisors();
        }
        panic!("it makes no progress");
    }
}

fn relay(client: &TcpStream, server: &TcpStream, victim: &Mutex<Option<(Pid, usize)>>) {
    let is_writing = AtomicBool::new(false);
    let note_request = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let line = text.lines().next().unwrap_or_default();
        if line.starts_with("POST ") && !line.contains("git-upload-pack") {
            is_writing.store(true, Ordering::SeqCst);
        }
    };
    let note_response = |_: &[u8]| {
        if is_writing.swap(false, Ordering::SeqCst) {
            let mut victim = victim.lock().unwrap();
            match victim.take() {
                Some((pid, 0)) => kill_process(pid, Signal::KILL).unwrap(),
                other => *victim = other.map(|(pid, left)| (pid, left - 1)),
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| copy(client, server, note_request));
        let _ = copy(server, client, note_response);
    });
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, see: impl Fn(&[u8])) -> io::Result<()> {
    let mut buffer = [0; 1 << 14];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        see(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Write)
}

/// Starts `ralph issue 1` as on another machine, whose home shares only the cache of plugins.
fn rival(env: &Env) -> Child {
    env.sh("mkdir -p ~/rival; ln -sfn ~/.ralph/cache ~/rival/cache");
    let mut command = env.command(RALPH);
    command.env("RALPH_HOME", env.root.join("home/rival"));
    env.start(command.args(["issue", "1", "--json"]))
}

#[test]
fn kills_an_outage_and_a_rival_give_no_second_build_request_or_comment() {
    let mut env = project();
    let mut team = Team::with_issue(&mut env);
    let killer = Killer::before(&team.0.url);
    env.sh(&format!(
        "git remote set-url origin {}/owner/app.git",
        killer.url
    ));
    env.variables.push(("GITEA_SERVER_URL", killer.url.clone()));
    let mut random = fastrand::Rng::with_seed(23);

    // A kill in the run, after its agent's attempt, leaves a claim that keeps a rival off.
    let check = "test ! -e hello.txt || ! mkdir $NOTES/killed || signal KILL";
    let hold = "test ! -e hello.txt || ! mkdir $NOTES/held || read -r _ <$NOTES/go";
    let args = ["issue", "1", "--check", check, "--check", hold];
    let go = env.pipe("go");
    env.ralph(args).gets_killed();
    env.await_supervisors();
    assert_eq!(
        standing(&Output::wait(rival(&env)).exits(3))["for"],
        "claim"
    );

    // The forge goes down while the resumed run is at work.
    let resumed = env.spawn(args);
    eventually("the check", || env.has("../notes/held").then_some(()));
    team.0.stop();
    env.write(go, "\n");
    Output::wait(resumed)
        .exits(1)
        .complains("does nothing twice");
    team.0.restart();

    assert!(killer.harass(&env, &args, &mut random) > 0);
    assert_eq!(standing(&Output::wait(rival(&env)).exits(0))["request"], 2);
    assert_eq!(team.get("/pulls?state=all").as_array().unwrap().len(), 1);
    assert_eq!((env.attempts("story"), team.posted(1).len()), (1, 0));

    team.head(&env);
    team.object();
    assert!(killer.harass(&env, &["follow", "--once"], &mut random) > 1);
    assert_eq!((team.posted(2).len(), team.replies().len()), (1, 1));
    assert_eq!(env.attempts("story"), 2);
}
