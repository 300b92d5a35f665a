//! `diff`: what building live GitRepos would do to their Bundles. It writes nothing.

mod compare;
mod print;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use git_webhook::RepoUrl;
use kube::api::ListParams;
use kube::{Api, Client};
use operator_core::error::{ApiError, describe};
use operator_core::objects::Kind;
use operator_core::{Key, process};
use serde::Serialize;

use self::compare::BundleChange;
use crate::api::{GitRepo, GitRepoRestriction, Policy, Text};
use crate::args::{DiffArgs, DiffFormat, Settings};
use crate::builder::Workshop;
use crate::credentials::redact::without_password;
use crate::reconcile::preview::{Previewer, Source};
use crate::restrictions::Rules;
use crate::watches::Referenced;

const BUILDS_AT_ONCE: usize = 4;
const FAILED: u8 = 2;

/// What would become of one GitRepo.
#[derive(Default, Serialize)]
struct Report {
    namespace: String,
    name: String,
    commit: Option<String>,
    /// The Bundles that would be created, changed or pruned.
    bundles: Vec<BundleChange>,
    stall: Option<String>,
    warnings: Vec<String>,
}

/// Exits as `kubectl diff` does.
pub async fn run(args: &DiffArgs, settings: Result<Settings>) -> ExitCode {
    let code = async { diff(args, settings?).await }.await;
    ExitCode::from(code.unwrap_or_else(|error| {
        note(&format!("Error: {}", describe(&*error)));
        FAILED
    }))
}

async fn diff(args: &DiffArgs, mut settings: Settings) -> Result<u8> {
    settings.namespace.clone_from(&args.fleet_namespace);
    let (client, server) = process::connect(
        args.kubeconfig.as_deref(),
        args.context.as_deref(),
        env!("CARGO_PKG_NAME"),
    )
    .await?;
    let namespace = args
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let namespace = (!args.all_namespaces).then_some(namespace);
    let repos = gitrepos(&client, namespace, args).await?;
    let rules = rules(&client, namespace).await?;
    let source = match (&args.revision, &args.dir) {
        (Some(revision), _) => Source::Revision(revision.clone()),
        (_, Some(dir)) => {
            std::fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))?;
            Source::Directory(dir.clone())
        }
        _ => Source::Followed,
    };
    let previewer = Previewer {
        workshop: Workshop::new(&server, &settings)?,
        referenced: Referenced::for_person(&client),
        client: client.clone(),
        settings,
        source,
    };

    let reports = (1..).zip(&repos).map(async |(number, repo)| {
        note(&format!(
            "[{number}/{}] building {}",
            repos.len(),
            Key::of(repo)
        ));
        let rules = rules.get(repo.metadata.namespace.text()).cloned();
        report(&previewer, repo, rules.unwrap_or_default()).await
    });
    let mut reports = stream::iter(reports).buffered(BUILDS_AT_ONCE);
    let (mut changed, mut stalled, mut all) = (0, 0, Vec::new());
    while let Some(report) = reports.next().await {
        changed += usize::from(!report.bundles.is_empty());
        stalled += usize::from(report.stall.is_some());
        match args.output {
            DiffFormat::Text => io::stdout().write_all(print::text(&report).as_bytes())?,
            DiffFormat::Json => all.push(report),
        }
    }
    if args.output == DiffFormat::Json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&all)?)?;
    }
    note(&format!(
        "{} GitRepo(s): {changed} would change, {stalled} would stall",
        repos.len()
    ));
    Ok(if stalled > 0 {
        FAILED
    } else {
        u8::from(changed > 0)
    })
}

async fn gitrepos(
    client: &Client,
    namespace: Option<&str>,
    args: &DiffArgs,
) -> Result<Vec<GitRepo>> {
    let only = args
        .name
        .as_ref()
        .map(|name| format!("metadata.name={name}"));
    let mut repos = list::<GitRepo>(client, namespace, &only.unwrap_or_default()).await?;
    repos.retain(|repo| repo.metadata.deletion_timestamp.is_none());
    let name = args
        .name
        .as_ref()
        .map(|name| format!(" {name}"))
        .unwrap_or_default();
    ensure!(
        !repos.is_empty(),
        "there is no GitRepo{name} in {}",
        namespace.unwrap_or("any namespace")
    );
    if args.dir.is_some() || args.revision.is_some() {
        let repository =
            |repo: &GitRepo| RepoUrl::parse(&repo.spec.repo).map(|url| url.without_port());
        let is_one = repos
            .iter()
            .all(|repo| repository(repo) == repository(&repos[0]));
        ensure!(
            is_one,
            "--dir and --revision are of one repository, but these GitRepos follow several; name one"
        );
    }
    Ok(repos)
}

async fn rules(client: &Client, namespace: Option<&str>) -> Result<BTreeMap<String, Rules>> {
    let restrictions = list::<GitRepoRestriction>(client, namespace, "").await?;
    let policies = list::<Policy>(client, namespace, "").await?;
    let mut all = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for restriction in &restrictions {
        all.entry(restriction.metadata.namespace.text())
            .or_default()
            .0
            .push(restriction);
    }
    for policy in &policies {
        all.entry(policy.metadata.namespace.text())
            .or_default()
            .1
            .push(policy);
    }
    Ok(all
        .into_iter()
        .map(|(namespace, (restrictions, policies))| {
            (namespace.to_owned(), Rules::new(restrictions, policies))
        })
        .collect())
}

/// A kind whose CRD is absent has no objects.
async fn list<K: Kind<Scope = kube::core::NamespaceResourceScope>>(
    client: &Client,
    namespace: Option<&str>,
    fields: &str,
) -> Result<Vec<K>, ApiError> {
    let api = namespace.map_or_else(
        || Api::<K>::all(client.clone()),
        |namespace| Api::namespaced(client.clone(), namespace),
    );
    let (mut params, mut all) = (ListParams::default().fields(fields).limit(100), Vec::new());
    loop {
        let page = match api
            .list(&params)
            .await
            .map_err(|cause| ApiError::new(format!("list {}", K::plural(&())), cause))
        {
            Err(error) if error.is_not_found() => return Ok(all),
            page => page?,
        };
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

async fn report(previewer: &Previewer, repo: &GitRepo, rules: Rules) -> Report {
    let key = Key::of(repo);
    let compared = async {
        let preview = Box::pin(previewer.preview(repo, rules)).await?;
        let written = preview
            .written
            .iter()
            .map(|built| (&built.name, Some(built)));
        let mut bundles = Vec::new();
        for (name, built) in written.chain(preview.pruned.iter().map(|name| (name, None))) {
            bundles.extend(BundleChange::of(&previewer.client, &key.sibling(name), built).await?);
        }
        anyhow::Ok(Report {
            commit: preview.commit,
            bundles,
            stall: preview.stall,
            warnings: preview.warnings,
            ..Report::default()
        })
    };
    let report = compared.await.unwrap_or_else(|error| Report {
        stall: Some(without_password(&describe(&*error), &repo.spec.repo)),
        ..Report::default()
    });
    Report {
        namespace: key.namespace,
        name: key.name,
        ..report
    }
}

/// Progress is no part of the result, so a closed stream is no failure.
fn note(line: &str) {
    writeln!(io::stderr(), "{}", print::plain(line)).ok();
}
