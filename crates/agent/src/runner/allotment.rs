//! The variables that tell a task what it has been given.

use std::collections::BTreeMap;

use muster_model::{Binding, Environment, GPU, Resources};

use crate::CUDA_VARIABLE;

const RESOURCE_PREFIX: &str = "MUSTER_RESOURCE_";

/// Sets them in `environment`, in place of any that came from the submitter or an enclosing job.
pub fn announce(request: &Resources, binding: &Binding, Environment(variables): &mut Environment) {
    let mut ids = BTreeMap::<_, Vec<_>>::new();
    for share in &binding.devices {
        ids.entry(share.resource.as_str()).or_default().push(share.id.as_str());
    }
    let mut set = Vec::from([
        ("MUSTER_CPUS".to_owned(), request.cpus.to_string()),
        // Left unset, it would show every card.
        (CUDA_VARIABLE.to_owned(), ids.get(GPU).map(|ids| ids.join(",")).unwrap_or_default()),
    ]);
    let amounts = request.named.iter().map(|(name, amount)| (name.as_str(), amount.to_string()));
    for (name, value) in amounts.chain(ids.iter().map(|(&name, ids)| (name, ids.join(",")))) {
        set.push((format!("{RESOURCE_PREFIX}{}", name.to_ascii_uppercase()), value));
    }
    variables.retain(|name, _| !name.0.starts_with(RESOURCE_PREFIX.as_bytes()));
    variables.extend(set.iter().map(|(name, value)| (name.as_str().into(), value.as_str().into())));
}
