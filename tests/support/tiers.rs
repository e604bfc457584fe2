//! The tiers of the sandbox. A test's PATH has no bubblewrap unless it asks for that.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::{Env, Output, RALPH, require};

#[derive(Debug, Clone, Copy)]
pub struct Tier {
    pub name: &'static str,
    /// Lowers the kernel's version of Landlock.
    pub abi: Option<&'static str>,
}

pub const BUBBLEWRAP: Tier = Tier {
    name: "bubblewrap",
    abi: None,
};
pub const LANDLOCK: Tier = Tier {
    name: "landlock",
    abi: None,
};
pub const OFF: Tier = Tier {
    name: "off",
    abi: None,
};
/// So that nothing passes only thanks to the Landlock inside it.
pub const BARE_BUBBLEWRAP: Tier = Tier {
    name: "bubblewrap",
    abi: Some("0"),
};
/// As on Ubuntu 24.04.
pub const OLD_LANDLOCK: Tier = Tier {
    name: "landlock",
    abi: Some("4"),
};

/// Returns `tiers`, and fails the test if this machine lacks one. Only `tests/real` may call it.
pub fn require_tiers(tiers: &[Tier]) -> Vec<Tier> {
    static WORKING: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let works = |tier: &Tier| Env::empty().within(*tier).sandbox_state()["tier"] == tier.name;
        [BUBBLEWRAP, LANDLOCK, OFF]
            .into_iter()
            .filter(works)
            .map(|it| it.name)
            .collect()
    });
    for Tier { name, .. } in tiers {
        require(
            &format!("a working sandbox tier `{name}`"),
            WORKING.contains(name),
        );
    }
    tiers.to_vec()
}

/// Gives each a fresh repository, and whether it is confined. With the sandbox off the same
/// action has to succeed, or the test would prove nothing.
pub fn in_every_tier(test: impl Fn(Env, bool)) {
    in_tiers(
        &[BUBBLEWRAP, BARE_BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK, OFF],
        |env, tier| test(env, tier.name != "off"),
    );
}

pub fn in_tiers(tiers: &[Tier], test: impl Fn(Env, Tier)) {
    for tier in require_tiers(tiers) {
        announce(tier);
        let env = Env::new().within(tier);
        env.agent(&format!(
            "loop) (. {:?}); echo RALPH_COMPLETE ;;",
            env.root.join("action.sh")
        ));
        assert_eq!(env.sandbox_state()["tier"], tier.name);
        test(env, tier);
    }
}

#[expect(clippy::print_stdout, reason = "it is shown only if the test fails")]
fn announce(tier: Tier) {
    println!("in {tier:?}");
}

impl Env {
    /// The tier comes from the machine, as it does for a user. Only `off` is asked for.
    pub fn within(mut self, tier: Tier) -> Self {
        if tier.name == "bubblewrap" {
            which::which("bwrap")
                .into_iter()
                .for_each(|it| self.link(it));
        }
        self.variables
            .extend(tier.abi.map(|it| ("RALPH_LANDLOCK_ABI", it.to_owned())));
        self.mode = (tier.name == "off").then_some("off");
        self
    }

    /// Puts a program on the test's PATH.
    pub fn link(&self, program: PathBuf) {
        symlink(
            &program,
            self.root.join("bin").join(program.file_name().unwrap()),
        )
        .unwrap();
    }

    /// Adds lines under `[sandbox]` in the user's settings. `agent` starts them anew.
    pub fn allow(&self, lines: &str) {
        let file = self.root.join("home/.config/ralph-workflow.toml");
        self.write(&file, format!("{}{lines}\n", self.read(&file)));
    }

    pub fn sandbox_state(&self) -> serde_json::Value {
        self.in_tier("sandbox", &["--json"]).exits(0).json()
    }

    /// Whether a guarantee is said to hold.
    pub fn promises(&self, name: &str) -> bool {
        self.sandbox_state()["guarantees"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()["holds"]
            == true
    }

    /// Runs a command of `ralph` in this tier.
    pub fn in_tier(&self, command: &str, args: &[impl AsRef<OsStr>]) -> Output {
        let mode = self.mode.into_iter().flat_map(|it| ["--sandbox", it]);
        Output::wait(
            self.start(
                self.command(RALPH)
                    .args(command.split(' '))
                    .args(mode)
                    .args(args),
            ),
        )
    }

    /// One iteration of a loop, in which the stand-in runs `script`.
    pub fn agent_does(&self, script: &str, args: &[&str]) -> Output {
        self.write(self.root.join("action.sh"), script);
        self.in_tier("run task -n 1", args)
    }

    pub fn sandboxed(&self, script: &str) -> Output {
        self.in_tier("sandbox", &["--", "sh", "-ec", script])
    }
}
