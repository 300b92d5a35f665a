//! The command line and environment of a process in a scenario.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::replica::{Listeners, Recipe};
use super::{Replica, Scenario, deployment};
use crate::Operator;
use crate::{Jaeger, Kubeconfig, Object, Port, Protocol};

/// A process about to start. A flag or variable given here replaces the harness's own.
///
/// By default an operator gets its ServiceAccount's `KUBECONFIG`, loopback ports for all its
/// listeners, its descriptor's [`test_flags`](crate::Descriptor::test_flags), and whatever confines
/// it to the scenario: [`confined_by`](crate::Descriptor::confined_by), set to the namespace. It
/// inherits only `RUST_LOG`.
#[must_use]
pub struct Launch<'a> {
    scenario: &'a Scenario,
    program: Option<PathBuf>,
    is_peer: bool,
    confined: bool,
    webhook: bool,
    for_work: bool,
    has_test_flags: bool,
    kubeconfig: Kubeconfig,
    args: Vec<String>,
    omitted: Vec<String>,
    env: BTreeMap<String, String>,
}

impl<'a> Launch<'a> {
    pub(super) fn operator(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            program: None,
            is_peer: false,
            confined: !scenario.in_place,
            webhook: scenario.in_place,
            for_work: false,
            has_test_flags: true,
            kubeconfig: scenario.identity.clone(),
            args: Vec::new(),
            omitted: Vec::new(),
            env: BTreeMap::new(),
        }
    }

    pub(super) fn peer(scenario: &'a Scenario, program: PathBuf) -> Self {
        let kubeconfig = scenario.kubeconfig().clone();
        Self {
            program: Some(program),
            is_peer: true,
            kubeconfig,
            ..Self::operator(scenario)
        }
    }

    /// Adds an argument. They come before the harness's own flags.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Sends the operator's spans to `jaeger`.
    pub fn traced(self, jaeger: &Jaeger, protocol: Protocol) -> Self {
        let variables = jaeger.exporter_env(protocol).into_iter();
        variables.fold(self, |launch, (name, value)| launch.env(name, value))
    }

    /// Leaves out one of the harness's own flags or variables, such as `--shard-id`.
    pub fn without(mut self, flag_or_variable: &str) -> Self {
        self.omitted.push(flag_or_variable.to_owned());
        self
    }

    /// Leaves out the descriptor's [`test_flags`](crate::Descriptor::test_flags), which no user
    /// gives.
    pub fn without_test_flags(mut self) -> Self {
        self.has_test_flags = false;
        self
    }

    /// Leaves out everything that confines the operator. Use it on a dedicated control plane.
    pub fn unconfined(mut self) -> Self {
        self.confined = false;
        self
    }

    /// Starts a listener that is off by default, at [`Replica::webhook_url`].
    pub fn with_webhook(mut self) -> Self {
        self.webhook = true;
        self
    }

    /// Adds what the operator needs for its [`Work`](crate::Work): its flags, and its listener.
    pub fn for_work(mut self) -> Self {
        self.for_work = true;
        self.with_webhook()
    }

    /// Runs another build of the operator, such as an optimised one.
    pub fn program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }

    /// Uses other access to the API server, such as [`Scenario::identity`] through a proxy.
    pub fn kubeconfig(mut self, kubeconfig: Kubeconfig) -> Self {
        self.kubeconfig = kubeconfig;
        self
    }

    /// Starts the operator and waits for `/readyz`.
    pub async fn start(self) -> Result<Replica> {
        let replica = self.spawn().await?;
        replica.ready().await?;
        Ok(replica)
    }

    /// Starts the process, and does not wait for it.
    pub async fn spawn(self) -> Result<Replica> {
        let scenario = self.scenario;
        let listeners = Listeners {
            metrics: Port::reserve()?,
            probes: Port::reserve()?,
            webhook: Port::reserve()?,
        };
        let kubeconfig = scenario.scratch.unique("kubeconfig");
        fs::write(&kubeconfig, self.kubeconfig.to_file_content())?;

        let mut settings = Settings::default();
        settings.set("KUBECONFIG", kubeconfig.display());
        settings.set("HOME", scenario.scratch.path().display());
        settings.set("TMPDIR", scenario.scratch.path().display());
        settings.set("AWS_EC2_METADATA_DISABLED", "true");
        if let Ok(filter) = std::env::var("RUST_LOG") {
            settings.set("RUST_LOG", filter);
        }
        if !self.is_peer {
            self.operator_settings(&listeners, &mut settings)?;
        }

        let Settings { mut args, mut env } = settings;
        for name in self.args.iter().chain(&self.omitted) {
            args.retain(|arg| flag_name(arg) != flag_name(name));
        }
        env.retain(|name, _| !self.omitted.contains(name));
        env.extend(self.env);

        let args = [self.args, args].concat();
        let starts_jobs = self.is_peer || args.iter().any(|arg| arg == "--bundle-builder=job");
        if scenario.operator == Operator::FleetGitops && starts_jobs && self.has_test_flags {
            scenario.grant_component("job-builder").await?;
        }

        let replica = Replica::spawn(Recipe {
            program: self
                .program
                .map_or_else(|| scenario.operator.binary(), Ok)?,
            args,
            env,
            log: scenario.scratch.unique("log"),
            listeners,
            scrape_token: scenario.kubeconfig().token.clone(),
            is_peer: self.is_peer,
        })?;
        scenario.replicas.lock().push(replica.clone());
        Ok(replica)
    }

    fn operator_settings(&self, listeners: &Listeners, settings: &mut Settings) -> Result<()> {
        let Scenario {
            operator, in_place, ..
        } = *self.scenario;
        let namespace = self.scenario.namespace();
        let descriptor = operator.descriptor();
        if self.has_test_flags {
            for (flag, value) in descriptor.test_flags {
                settings.set(flag, value);
            }
        }
        if in_place {
            settings.take_shipped(self.scenario)?;
        }
        settings.set("--metrics-bind-address", &listeners.metrics);
        settings.set("--health-probe-bind-address", &listeners.probes);
        if let Some(listener) = &descriptor.listener
            && (self.webhook || listener.is_on_by_default)
        {
            settings.set(listener.flag, &listeners.webhook);
        }
        if self.for_work {
            for (flag, value) in descriptor.work_flags {
                settings.set(flag, value);
            }
        }
        if self.confined {
            for setting in descriptor.confined_by {
                settings.set(setting, namespace);
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Settings {
    args: Vec<String>,
    env: BTreeMap<String, String>,
}

impl Settings {
    /// Sets a `--flag` or a variable, replacing an earlier value.
    fn set(&mut self, name: &str, value: impl std::fmt::Display) {
        if name.starts_with("--") {
            self.args.retain(|arg| flag_name(arg) != name);
            self.args.push(format!("{name}={value}"));
        } else {
            self.env.insert(name.to_owned(), value.to_string());
        }
    }

    /// Takes the shipped container's environment and arguments, as a kubelet would.
    fn take_shipped(&mut self, scenario: &Scenario) -> Result<()> {
        let container =
            &deployment(&scenario.manifests)?["spec"]["template"]["spec"]["containers"][0];
        for variable in container.items("/env") {
            let name = variable.text("/name");
            let value = match variable.text("/valueFrom/fieldRef/fieldPath") {
                "metadata.namespace" => scenario.namespace().to_owned(),
                "metadata.name" => scenario.operator.binary_name(),
                _ if variable.get("valueFrom").is_none() => variable.text("/value").to_owned(),
                _ => bail!("the variable {name} has a source that only a kubelet can read"),
            };
            self.set(name, value);
        }
        let shipped = container.items("/args");
        self.args.retain(|own| {
            shipped
                .iter()
                .all(|arg| flag_name(arg.text("")) != flag_name(own))
        });
        for arg in shipped {
            let expand = |arg: String, (name, value): (&String, &String)| {
                arg.replace(&format!("$({name})"), value)
            };
            self.args
                .push(self.env.iter().fold(arg.text("").to_owned(), expand));
        }
        Ok(())
    }
}

fn flag_name(arg: &str) -> &str {
    arg.split_once('=').map_or(arg, |(name, _)| name)
}
