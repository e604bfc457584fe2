//! Makes a new loop, and hands it to a daemon or to cron.

use std::collections::BTreeMap;
use std::time::Duration;

use fs_err as fs;
use jiff::Timestamp;
use ralph_compat::loop_dir::{LoopDir, LoopExtras, LoopState, LoopStatus, provider_of, timestamp};
use ralph_config::{Flags, Inventory, LoopFlags, Mode};
use ralph_model::text::{head, list};
use ralph_model::{Agent, Diagnostic, Workflow};
use ralph_process::{find_program, real_path};

use super::crontab;
use super::schedule::Schedule;
use crate::app::App;
use crate::branch::BranchRequest;
use crate::checkout::UserCheckout;
use crate::run::RunSpec;

const DEFAULT_MAX_ITERATIONS: u32 = 50;
/// The variables that are saved for cron, beside `PATH` and those that locate an agent's login.
const SAVED_VARIABLES: &str =
    "XDG_CONFIG_HOME XDG_DATA_HOME LANG CARGO_HOME RUSTUP_HOME VIRTUAL_ENV";

/// A loop that the user has asked for.
#[derive(Default)]
pub struct LoopRequest {
    /// The task of every iteration.
    pub task: String,
    /// The name that lists show. By default it is the task's first words.
    pub name: Option<String>,
    /// The agents, checks and limits.
    pub flags: Flags,
    /// The branch to work on.
    pub branch: BranchRequest,
    /// Whether each iteration is committed.
    pub commit: bool,
    /// The cap on iterations, if not the default.
    pub max_iterations: Option<u32>,
    /// A runner's pause between iterations.
    pub delay_seconds: u64,
    /// Whether another process will run it. If so, warnings about its configuration are sent now.
    pub is_detached: bool,
}

impl LoopRequest {
    /// Makes the loop in the application's project, if it could run. Nothing runs it yet.
    pub fn create(self, app: &App) -> Result<LoopDir, Diagnostic> {
        self.save(app, None)
    }

    /// Makes the loop, and puts it in the user's crontab.
    pub fn schedule(self, app: &App, schedule: &Schedule) -> Result<LoopDir, Diagnostic> {
        crontab::require(app)?;
        let dir = self.save(app, Some(schedule))?;
        if let Err(error) = crontab::add(app, &dir, &schedule.expression) {
            let _ = fs::remove_dir_all(&dir.path);
            return Err(error);
        }
        let is_key = |name: &String| {
            let endings = ["_API_KEY", "_AUTH_TOKEN", "_OAUTH_TOKEN"];
            endings.iter().any(|it| name.ends_with(it))
        };
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let keys = list(names.filter(is_key));
        if !keys.is_empty() {
            app.warn(format!(
                "cron will not have {keys}, since ralph saves no secret; log the agent in, or set \
                 that in your crontab"
            ));
        }
        Ok(dir)
    }

    fn save(self, app: &App, schedule: Option<&Schedule>) -> Result<LoopDir, Diagnostic> {
        let Self {
            task,
            mut flags,
            branch,
            ..
        } = self;
        flags.delivery = branch.enter(app, &flags, || Ok(None))?;
        let commit = self.commit || branch.pr || branch.worktree;

        // Prepare as its first run will, to find errors before anything is made.
        let mut trial_flags = flags.clone();
        trial_flags.mode = Mode::Loop(LoopFlags {
            commit,
            ..LoopFlags::default()
        });
        trial_flags.task = Some(task.clone());
        let mut trial = RunSpec::load_quietly(app, trial_flags)?;
        if self.is_detached {
            trial.send_warnings(app);
        }
        let checkout = UserCheckout::for_run(app, &trial.workflow, &trial.flags)?;
        // By a schedule's first tick, whoever is working there now may have finished.
        if schedule.is_none() && !branch.worktree {
            checkout.lock_if_ready(app, &trial.flags.mode)?;
        }

        let first_words = Vec::from_iter(task.split_whitespace().take(6)).join(" ");
        let name = self.name.unwrap_or(head(&first_words, 200).to_owned());
        let dir = LoopDir::create(&app.home, &name, &task)?;
        if flags.agents.is_empty()
            && let Some(work) = trial.workflow.work_phases().next()
        {
            flags.agents = work.chain.agents.iter().map(Agent::id).collect();
        }
        let state = LoopState {
            id: dir.id.clone(),
            name,
            status: LoopStatus::Running,
            provider: provider_of(&flags).unwrap_or_default().to_owned(),
            model: flags.model.take().unwrap_or_default(),
            workdir: app.project.root.clone(),
            iteration: 0,
            max_iterations: self.max_iterations.unwrap_or(DEFAULT_MAX_ITERATIONS),
            delay_seconds: self.delay_seconds,
            cron_expression: schedule.map(|it| it.expression.clone()),
            created_at: timestamp(Timestamp::now()),
            last_run_at: None,
        };
        let env = schedule.map(|_| tick_environment(app, &trial.workflow));
        dir.save_extras(&LoopExtras {
            flags,
            commit,
            env: env.unwrap_or_default(),
            ..LoopExtras::default()
        })?;
        dir.save_state(&state)?;
        Ok(dir)
    }
}

/// The environment variables that a tick needs to find its agents and tools. None is a secret.
fn tick_environment(app: &App, workflow: &Workflow) -> BTreeMap<String, String> {
    let plugins = workflow.plugin_names().into_iter();
    let manifests = Vec::from_iter(plugins.filter_map(|name| app.manifest(name)));
    // An agent's state is declared by paths such as `$AGENT_HOME/sessions`.
    let state_paths = manifests.iter().flat_map(|it| &it.grants.state);
    let homes = state_paths.filter_map(|path| path.strip_prefix('$')?.split('/').next());
    let with_value = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
    let mut env = BTreeMap::from_iter(
        homes
            .chain(SAVED_VARIABLES.split(' '))
            .filter_map(with_value),
    );

    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut directories =
        Vec::from_iter(std::env::split_paths(&path).flat_map(std::path::absolute));
    // A version manager's directory on PATH can be a link that goes away with the login session.
    for program in manifests.iter().flat_map(|it| app.programs(&it.name)) {
        let found = find_program(&program, &app.project.root);
        let directory = found.and_then(|it| it.parent().map(real_path));
        directories.extend(directory.filter(|it| !directories.contains(it)));
    }
    let path = std::env::join_paths(directories).ok();
    if let Some(path) = path.and_then(|it| it.into_string().ok()) {
        env.insert("PATH".to_owned(), path);
    }
    env
}

/// Starts a runner for the loop in the background, and returns its process id.
pub fn start_daemon(dir: &LoopDir, delay_seconds: u64) -> Result<u32, Diagnostic> {
    let log = dir.path.join("daemon.log");
    let args = ["_run-loop", &dir.id, "--delay", &delay_seconds.to_string()];
    let mut child = ralph_process::instances::spawn_daemon(&args, fs::File::create(&log)?.into())?;
    // Until it holds its lock, `ralph stop` could not find it.
    while !dir.has_had_runner() {
        if child.try_wait()?.is_some() && !dir.has_had_runner() {
            dir.set_status(LoopStatus::Failed)?;
            let hint = format!("`{}` says why.", log.display());
            return Err(Diagnostic::new("the loop ended as it began", hint));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(child.id())
}
