//! Apps and those who run them: `app` and `volunteers`.

use std::{env::consts, ffi::OsString, os::unix::ffi::OsStringExt};

use clap::{Args, Subcommand, ValueHint};
use muster_client::Client;
use muster_model::{
    Amount, Build, Labels, OsText,
    api::{Publication, VolunteerView, VolunteersQuery},
    check_name,
    files::plain_path,
};

use super::{Target, examples};
use crate::{
    exit::{BadInput, DONE, Outcome},
    job::{label, resource, table_of},
    show::{self, Format},
    watch::Transfer,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AppCommand {
    /// Upload a version of an app, for one platform and the labels and devices that it needs
    #[command(after_help = examples![
        "muster app publish fold --file tables -- ./fold --quiet",
        "muster app publish fold --platform linux-aarch64 -- ./fold-arm",
        "muster app publish fold --resource gpu=1 --speed 20 --beta -- ./fold-cuda",
    ])]
    Publish(PublishArgs),
    /// List the apps
    #[command(after_help = examples!["muster app list --json"])]
    List(Format),
    /// Show an app's versions
    #[command(after_help = examples!["muster app show fold"])]
    Show {
        /// The app
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Remove an app, or one of its versions
    #[command(after_help = examples!["muster app remove fold --version 3", "muster app remove fold"])]
    Remove {
        /// The app
        name: String,
        /// Only this version, so that nodes go back to an earlier one
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
}

#[derive(Args)]
pub struct PublishArgs {
    /// The app, which is made if new
    name: String,
    /// The program and its first arguments; a program given as ./NAME is uploaded
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    /// A file or folder inside this one, which every task finds in its own
    #[arg(long = "file", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    files: Vec<OsString>,
    /// The nodes' `os` and `arch`, as in linux-aarch64, or `any` [default: this machine's]
    #[arg(long, value_name = "OS-ARCH", value_parser = platform)]
    platform: Option<Labels>,
    /// A label that a node must have
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    requires: Vec<(String, String)>,
    /// A device or other named resource that each task holds, as in gpu=1
    #[arg(long = "resource", value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = resource)]
    resources: Vec<(String, Amount)>,
    /// How many times faster it is than jobs' estimates assume; a node runs the fastest [default: 1]
    #[arg(long, value_name = "N")]
    speed: Option<Amount>,
    /// Give it only to nodes that were started with --beta
    #[arg(long)]
    beta: bool,
    /// Have each node run one task of the app outside its cpu count, and no more [default: as before]
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    non_cpu_intensive: Option<bool>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct VolunteersArgs {
    /// Show this volunteer's hosts
    name: Option<String>,
    #[command(flatten)]
    format: Format,
}

fn labels_of(os: &str, arch: &str) -> Labels {
    [("os".into(), os.into()), ("arch".into(), arch.into())].into()
}

fn platform(text: &str) -> Result<Labels, &'static str> {
    match text.split_once(['-', '/']) {
        None if text == "any" => Ok(Labels::new()),
        Some((os @ "linux", arch)) | Some((arch, os @ "linux")) if !arch.is_empty() => {
            Ok(labels_of(os, arch))
        }
        _ => Err("write linux-ARCH, as in linux-x86_64 or linux-aarch64, or `any`"),
    }
}

impl AppCommand {
    pub async fn run(self, target: &Target) -> Outcome {
        let client = target.client()?;
        match self {
            Self::Publish(args) => return args.run(&client).await,
            Self::List(format) => {
                format.list(&client.apps().await?, "no apps; `muster app publish` adds one")?
            }
            Self::Show { name, format } => {
                let app = client.app(&name).await?;
                format.print(&app, || show::volunteers::app_page(&app))?;
            }
            Self::Remove { name, version } => {
                client.remove_app(&name, version).await?;
                let part = version.map(|version| format!("version {version} of ")).unwrap_or_default();
                show::note(format_args!("{part}the app {name} is removed"));
            }
        }
        DONE
    }
}

impl PublishArgs {
    async fn run(self, client: &Client) -> Outcome {
        let mut requires = self.platform.unwrap_or_else(|| labels_of(consts::OS, consts::ARCH));
        requires.extend(table_of("--requires", self.requires)?);
        let mut build = Build {
            command: self.command.into_iter().map(OsText::from).collect(),
            files: None,
            requires,
            resources: table_of("--resource", self.resources)?,
            speed: self.speed,
            beta: self.beta,
        };
        check_name("app", &self.name).and_then(|()| build.check()).map_err(|fault| BadInput(fault.0))?;

        let program = build.command.first().map(|word| word.0.clone()).filter(|word| word.starts_with(b"./"));
        let paths = self.files.into_iter().map(OsString::into_vec).chain(program);
        let paths = Vec::from_iter(paths.map(|path| plain_path(&path)));
        if !paths.is_empty() {
            let transfer = Transfer::new("uploading");
            build.files = Some(client.upload(".".as_ref(), paths, &transfer.progress).await?);
        }
        let publication = Publication { build, non_cpu_intensive: self.non_cpu_intensive };
        let app = client.publish(&self.name, &publication).await?;
        let published = app.versions.iter().rfind(|version| version.build == publication.build);
        let version = published.map_or(0, |version| version.version);
        self.format.confirm(&app, format_args!("version {version} of {} is published", app.name))?;
        DONE
    }
}

impl VolunteersArgs {
    pub async fn run(self, target: &Target) -> Outcome {
        let client = target.client()?;
        let mut query = VolunteersQuery { name: self.name, ..VolunteersQuery::default() };
        if let Some(name) = &query.name {
            let found = client.volunteers(&query).await?.pop();
            let volunteer = found.ok_or_else(|| anyhow::anyhow!("there is no volunteer {name:?}"))?;
            self.format.print(&volunteer, || show::volunteers::page(&volunteer))?;
            return DONE;
        }
        let fetch = async |last: Option<VolunteerView>| {
            query.after = last.map(|volunteer| volunteer.name);
            client.volunteers(&query).await
        };
        self.format.list_pages(fetch, "no volunteers; `muster invite volunteer NAME` lets one join").await?;
        DONE
    }
}
