//! Publishing and removing apps.

use muster_model::{
    JobSpec, UserId,
    api::{EventKind, Problem, ProblemCode, Publication, Subject},
    check_name, limits,
};

use crate::{App, Effects, Ledger, Note, Version};

impl Ledger {
    pub(super) fn publish(
        &mut self,
        name: String,
        publisher: UserId,
        Publication { build, non_cpu_intensive }: Publication,
        effects: &mut Effects,
    ) -> Result<(), Problem> {
        check_name("app", &name)
            .and_then(|()| build.check())
            .map_err(|it| ProblemCode::Invalid.because(it))?;
        let mut app = self.app(&name).cloned().unwrap_or_default();
        let (needs, number, published) = (build.needs(), app.versions_made + 1, self.time());
        let version =
            Version { number, build: build.into(), needs, publisher, published, is_withdrawn: false };
        version.files().map_or(Ok(()), |bundle| self.files().require(bundle))?;

        let is_background = non_cpu_intensive.unwrap_or(app.is_background);
        if is_background != app.is_background && app.versions_made > 0 {
            self.keep_used(&name, "change how it counts cpus")?;
        }
        let kind = if app.versions_made == 0 { EventKind::Created } else { EventKind::Changed };
        let note = Note::new(Subject::App(name.clone()), kind);
        let newest = app.versions().rev().find(|other| other.needs == version.needs);
        if newest.is_none_or(|newest| newest.build != version.build) {
            self.check_room_for_version(&name, &app)?;
            version.files().into_iter().for_each(|bundle| self.state.files.retain(bundle));
            app.versions.insert(number, version);
            app.versions_made = number;
            effects.notes.push(note.with(format_args!("version {number} is published")));
        } else if is_background != app.is_background {
            effects.notes.push(note.with(format_args!("non_cpu_intensive={is_background}")));
        }
        app.is_background = is_background;
        self.put_app(name, app);
        Ok(())
    }

    /// Removes one version, or the whole app.
    pub(super) fn remove_app(&mut self, name: String, only: Option<u32>) -> Result<(), Problem> {
        let mut app = self.app(&name)?.clone();
        if let Some(number) = only.filter(|&number| app.versions().all(|it| it.number != number)) {
            return Err(ProblemCode::NotFound.because(format!("the app {name} has no version {number}")));
        }
        for version in app.versions.values_mut() {
            version.is_withdrawn |= only.is_none_or(|number| number == version.number);
        }
        if app.versions().next().is_none() {
            self.keep_used(&name, "be removed")?;
        }
        self.put_app(name, app);
        Ok(())
    }

    /// Refuses a job whose apps are not all published.
    pub(super) fn check_apps(&self, spec: &JobSpec) -> Result<(), Problem> {
        for (name, app) in spec.groups.0.iter().filter_map(|(name, group)| Some((name, group.app.as_ref()?)))
        {
            self.app(app)
                .map_err(|fault| ProblemCode::Invalid.because(format!("groups.{name}.app: {fault}")))?;
        }
        Ok(())
    }

    fn check_room_for_version(&self, name: &str, app: &App) -> Result<(), Problem> {
        let fault = if app.versions_made == 0 && self.state.apps.len() >= limits::APPS {
            format!("a cluster may have {} apps at most", limits::APPS)
        } else if app.versions.len() >= limits::VERSIONS_PER_APP {
            format!("an app may have {} versions at most; remove some of {name}", limits::VERSIONS_PER_APP)
        } else {
            return Ok(());
        };
        Err(ProblemCode::TooLarge.because(fault))
    }

    /// Refuses what must not happen to an app that an unfinished job runs.
    fn keep_used(&self, name: &str, deed: &str) -> Result<(), Problem> {
        let runs_it =
            |spec: &JobSpec| spec.groups.0.iter().any(|(_, group)| group.app.as_deref() == Some(name));
        match self.jobs(..).find(|job| job.trials.is_some() && runs_it(&job.recipe.spec)) {
            None => Ok(()),
            Some(job) => Err(ProblemCode::Conflict.because(format!(
                "job {} runs the app {name}, which cannot {deed} until that has finished",
                job.id
            ))),
        }
    }

    fn put_app(&mut self, name: String, mut app: App) {
        if app.versions.values().any(|it| it.is_withdrawn) && self.keep_used(&name, "").is_ok() {
            let withdrawn = app.versions.extract_if(.., |_, version| version.is_withdrawn);
            withdrawn.filter_map(|(_, it)| it.files()).for_each(|bundle| self.state.files.release(bundle));
        }
        match app.versions.is_empty() {
            true => self.state.apps.remove(&name),
            false => self.state.apps.insert(name, app),
        };
        self.state.trust.restocks += 1;
    }
}
