//! The JSON and TOML forms of the parts of a spec that a derive cannot express.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        Ref, RefOr, Schema,
        schema::{Array, Object, OneOf},
    },
};

use super::{Command, Environment, GroupSpec, Groups};
use crate::{OsText, TaskArray, limits, text::OsTextVisitor};

impl Serialize for Groups {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(name, group)| (name, group)))
    }
}

impl<'de> Deserialize<'de> for Groups {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct InOrder;

        impl<'de> Visitor<'de> for InOrder {
            type Value = Groups;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table of groups by name, such as [groups.train]")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Groups, A::Error> {
                let (mut groups, mut ranges) = (Vec::with_capacity(1), 0);
                while let Some(group) = map.next_entry::<String, GroupSpec>()? {
                    // Counted on the way, since a few bytes can spell thousands.
                    let own = group.1.array.as_ref().map_or(0, TaskArray::ranges);
                    ranges += own.saturating_sub(limits::RANGES_PER_GROUP);
                    if ranges > limits::RANGES_PER_JOB {
                        let limit = limits::RANGES_PER_JOB;
                        let fault = format!("a job's arrays may have {limit} separate ranges at most");
                        return Err(de::Error::custom(fault));
                    }
                    if groups.len() == limits::GROUPS_PER_JOB {
                        let limit = limits::GROUPS_PER_JOB;
                        return Err(de::Error::custom(format!("a job may have {limit} groups at most")));
                    }
                    groups.push(group);
                }
                Ok(Groups(groups))
            }
        }

        from.deserialize_map(InOrder)
    }
}

impl PartialSchema for Groups {
    fn schema() -> RefOr<Schema> {
        Object::builder().additional_properties(Some(Ref::from_schema_name(GroupSpec::name()))).into()
    }
}

impl ToSchema for Groups {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((GroupSpec::name().into(), GroupSpec::schema()));
        GroupSpec::schemas(schemas);
    }
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0.keys().all(|name| str::from_utf8(&name.0).is_ok()) {
            to.collect_map(&self.0)
        } else {
            to.collect_seq(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct TableOrPairs;

        impl<'de> Visitor<'de> for TableOrPairs {
            type Value = BTreeMap<OsText, OsText>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table of variables, such as { THREADS = \"4\" }")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect()
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut pairs: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| pairs.next_element::<(OsText, OsText)>().transpose()).collect()
            }
        }

        from.deserialize_any(TableOrPairs).map(Self)
    }
}

impl PartialSchema for Environment {
    fn schema() -> RefOr<Schema> {
        let text = || Ref::from_schema_name(OsText::name());
        let pair = Array::builder().items(text()).min_items(Some(2)).max_items(Some(2));
        OneOf::builder()
            .item(Object::builder().additional_properties(Some(text())))
            .item(Array::builder().items(pair))
            .into()
    }
}

impl ToSchema for Environment {}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct ScriptOrList;

        impl<'de> Visitor<'de> for ScriptOrList {
            type Value = Command;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string for sh, or a list of a program and its arguments")
            }

            fn visit_str<E: de::Error>(self, script: &str) -> Result<Command, E> {
                Ok(Command::Shell(script.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Command, A::Error> {
                OsTextVisitor.visit_map(map).map(Command::Shell)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Command, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Command::Program)
            }
        }

        from.deserialize_any(ScriptOrList)
    }
}
