//! What an admin declares of one named resource.

use std::str::FromStr;

use minicbor::{Decode, Encode};
use muster_model::{Amount, GPU, ParseError, check_resource_name, limits};

/// How much of a named resource a node offers.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Offer {
    /// So much of it. Of `gpu`, so many devices.
    #[n(0)]
    Amount(#[n(0)] Amount),
    /// The devices with these ids.
    #[n(1)]
    Devices(#[n(0)] Vec<String>),
}

/// `NAME=AMOUNT`, `NAME=[ID,ID]`, or `gpu=auto`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    /// The resource.
    pub name: String,
    /// What is offered of it. `None` takes an earlier declaration back.
    pub offer: Option<Offer>,
}

impl FromStr for Declaration {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some((name, value)) = text.split_once('=') else {
            return Err(ParseError("write NAME=AMOUNT or NAME=[ID,ID], as in gpu=2 or fpga=[a,b]".into()));
        };
        let name = name.trim().to_ascii_lowercase();
        check_resource_name(&name)?;
        let offer = match value.trim() {
            "auto" if name == GPU => None,
            list if list.starts_with('[') => Some(Offer::Devices(ids(list)?)),
            number if name == GPU => Some(Offer::Amount(cards(number)?)),
            number => Some(number.parse()?).filter(|&amount| amount != Amount(0)).map(Offer::Amount),
        };
        Ok(Self { name, offer })
    }
}

fn ids(list: &str) -> Result<Vec<String>, ParseError> {
    let inner = list.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let ids = Vec::from_iter(inner.unwrap_or_default().split(',').map(|id| id.trim().to_owned()));
    if ids.iter().any(String::is_empty) {
        return Err(ParseError(format!("{list:?} is not a list of ids: write one such as [a,b]")));
    }
    Ok(ids)
}

fn cards(number: &str) -> Result<Amount, ParseError> {
    let amount: Amount = number.parse()?;
    let most = limits::DEVICES_PER_NODE as u64;
    if !amount.0.is_multiple_of(Amount::ONE.0) || amount.0 / Amount::ONE.0 > most {
        return Err(ParseError(format!("a node offers whole cards, {most} at most, and not {amount}")));
    }
    Ok(amount)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_read_as_people_type_them() {
        let offer = |text: &str| text.parse::<Declaration>().map(|it| it.offer);
        assert_eq!(offer("Licence=2.5"), Ok(Some(Offer::Amount(Amount(2500)))));
        assert_eq!(offer("fpga=[a, b]"), Ok(Some(Offer::Devices(vec!["a".into(), "b".into()]))));
        assert_eq!(offer("gpu=0"), Ok(Some(Offer::Amount(Amount(0)))));
        assert_eq!((offer("gpu=auto"), offer("licence=0")), (Ok(None), Ok(None)));
        for text in
            ["gpu", "gpu=", "gpu=1.5", "gpu=-1", "gpu=9999", "gpus=1", "cpus=1", "a=[", "a=[]", "a=[b,]"]
        {
            assert!(offer(text).is_err(), "{text}");
        }
    }
}
