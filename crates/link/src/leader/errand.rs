//! How a replica's launch differs from its group's.

use muster_model::{
    COMPARED_FOLDERS, Command, Cpus, Digest, Errand, GroupSpec, OsText, Resources, files::Staging,
    wire::Launch,
};

/// Names the empty environment, which is all that a volunteer gets of a job's.
pub(super) const NO_ENVIRONMENT: Digest = Digest([0xFF; 16]);
/// What a volunteer is told in place of the owner's account.
const NO_ACCOUNT: &str = "nobody";

/// Tells apart the launches of one edition of a group: by their version, and whether they compare.
pub(super) type Variant = (Option<u32>, bool);

pub(super) fn variant(errand: &Errand) -> Variant {
    (errand.build.as_ref().map(|(number, _)| *number), errand.compares)
}

pub(super) fn adapt(launch: &mut Launch, errand: &Errand, spec: &GroupSpec) {
    if let Some((_, build)) = &errand.build {
        launch.argv = build.command.iter().chain(spec.args.iter().flatten()).cloned().collect();
        launch.request.raise_to(&build.needs().request);
    }
    if let Some(program) = spec.verify.as_ref().and_then(|it| it.compare.as_ref()).filter(|_| errand.compares)
    {
        // A script's first word is its `$0`.
        let name = matches!(program, Command::Shell(_)).then_some("compare");
        launch.argv = program.argv();
        launch.argv.extend(name.into_iter().chain(COMPARED_FOLDERS).map(OsText::from));
        launch.request = Resources::new(Cpus::ONE, launch.request.memory);
        (launch.staging, launch.image) = (Some(Staging::default().into()), None);
    }
    if errand.is_abroad {
        (launch.account, launch.environment, launch.cwd) = (NO_ACCOUNT.into(), NO_ENVIRONMENT, None);
    }
}
