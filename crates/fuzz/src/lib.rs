//! Seeded damage to valid input. It keeps most of the structure, so that it gets past a reader's first
//! check, and favours the numbers at which arithmetic goes wrong.

use std::{env, fmt::Debug};

use fastrand::Rng;
use minicbor::{Decoder, Encoder, data::Type};
use serde_json::Value;

const NUMBERS: [u64; 16] = [
    0,
    1,
    2,
    3,
    255,
    1_000,
    65_535,
    65_536,
    100_000,
    100_000_000,
    i32::MAX as u64,
    u32::MAX as u64,
    u32::MAX as u64 + 1,
    1 << 53,
    i64::MAX as u64,
    u64::MAX,
];
const SCRAPS: [&str; 20] = [
    "",
    " ",
    "\t",
    "\n",
    "\r\n",
    "\u{feff}",
    "\0",
    "é",
    "İ",
    "💥",
    "-",
    "+",
    ".",
    "e308",
    "nan",
    "00000000",
    "\"",
    "\\",
    "..",
    "99999999999999999999999",
];

/// The source of one case's damage.
#[derive(Debug)]
pub struct Fuzzer {
    /// For a test's own choices.
    pub dice: Rng,
}

/// Runs `check` on so many inputs from `make`, or `MUSTER_FUZZ` times as many. A panic shows its input.
pub fn cases<T: Debug>(count: u64, make: impl Fn(&mut Fuzzer) -> T, mut check: impl FnMut(&T)) {
    struct Witness<'a>(u64, &'a dyn Debug);
    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("case {} was {:?}", self.0, self.1);
            }
        }
    }
    let factor = env::var("MUSTER_FUZZ").map_or(1, |factor| factor.parse().expect("MUSTER_FUZZ is a number"));
    for seed in 0..count * factor {
        let input = make(&mut Fuzzer { dice: Rng::with_seed(seed) });
        let _witness = Witness(seed, &input);
        check(&input);
    }
}

impl Fuzzer {
    /// One of `items`, which must not be empty.
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.dice.usize(..items.len())]
    }

    /// A number at or beside an edge.
    pub fn number(&mut self) -> u64 {
        self.pick(&NUMBERS).saturating_sub(self.dice.u64(..4) / 3)
    }

    /// One of the `samples`, edited a few times.
    pub fn text(&mut self, samples: &[&str]) -> String {
        let mut text: Vec<char> = self.pick(samples).chars().collect();
        for _ in 0..self.dice.u8(1..4) {
            let mut span = self.span(text.len());
            let filling = match self.dice.u8(..6) {
                0 | 1 => {
                    span.start += text[span.start..].iter().take_while(|c| !c.is_ascii_digit()).count();
                    span.end =
                        span.start + text[span.start..].iter().take_while(|c| c.is_ascii_digit()).count();
                    self.number().to_string()
                }
                2 => self.pick(&SCRAPS).to_string(),
                3 => String::from_iter(&text[span.clone()]).repeat(self.dice.usize(2..40)),
                4 => String::from_iter(&text[span.clone()]).to_uppercase(),
                _ => {
                    let other: Vec<char> = self.pick(samples).chars().collect();
                    String::from_iter(&other[self.span(other.len())])
                }
            };
            text.splice(span, filling.chars());
        }
        String::from_iter(text)
    }

    /// One of the `samples`, with some values changed and some keys dropped or taken from the others.
    pub fn json(&mut self, samples: &[Value]) -> Value {
        let mut value = self.pick(samples).clone();
        for _ in 0..self.dice.u8(1..4) {
            let donor = self.pick(samples);
            self.edit(&mut value, donor);
        }
        value
    }

    fn edit(&mut self, value: &mut Value, donor: &Value) {
        match value {
            Value::Object(table) if !table.is_empty() => {
                let gifts = Vec::from_iter(donor.as_object().into_iter().flatten());
                let gift = self.dice.choice(gifts);
                // Groups are where most can go wrong.
                let nested = table.iter().find(|(_, it)| it.is_object() && self.dice.bool());
                let any = || table.iter().nth(self.dice.usize(..table.len()));
                let key = nested.or_else(any).expect("it is not empty").0.clone();
                match (self.dice.u8(..8), gift) {
                    (0, _) => drop(table.remove(&key)),
                    (1 | 2, Some((key, gift))) => drop(table.insert(key.clone(), gift.clone())),
                    _ => {
                        self.edit(&mut table[&key], donor.get(&key).or(gift.map(|it| it.1)).unwrap_or(donor))
                    }
                }
            }
            Value::Array(items) if !items.is_empty() => {
                let at = self.dice.usize(..items.len());
                match self.dice.u8(..6) {
                    0 => drop(items.remove(at)),
                    1 => items.push(items[at].clone()),
                    _ => self.edit(&mut items[at], donor.get(0).unwrap_or(donor)),
                }
            }
            Value::String(text) => *text = self.text(&[text]),
            Value::Bool(flag) => *flag = !*flag,
            _ if self.dice.u8(..8) == 0 => *value = (*self.pick(&[-1.0, 0.001, 0.5, 1e300])).into(),
            _ => *value = self.number().into(),
        }
    }

    /// Well-formed CBOR with a few of its numbers, flags and strings changed.
    pub fn cbor(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (mut decoder, mut encoder) = (Decoder::new(bytes), Encoder::new(Vec::new()));
        while let Ok(kind) = decoder.datatype() {
            let (start, is_hit) = (decoder.position(), self.dice.usize(..bytes.len()) < 6);
            // Only the head of an array or a map is passed, so that its items come next.
            match kind {
                Type::Array => decoder.array().map(drop),
                Type::Map => decoder.map().map(drop),
                _ => decoder.skip(),
            }
            .expect("the sample is CBOR");
            let item = &bytes[start..decoder.position()];
            let _ = match kind {
                Type::U8 | Type::U16 | Type::U32 | Type::U64 if is_hit => encoder.u64(self.number()),
                Type::Bool if is_hit => encoder.bool(self.dice.bool()),
                Type::String if is_hit => {
                    encoder.str(&self.text(&[minicbor::decode(item).unwrap_or_default()]))
                }
                _ => {
                    encoder.writer_mut().extend(item);
                    continue;
                }
            };
        }
        encoder.into_writer()
    }

    /// The bytes with a few of them changed, and perhaps cut short.
    pub fn bytes(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..self.dice.u8(1..3) {
            // The likelier ones announce a huge or an endless string, array or map.
            let (span, any) = (self.span(bytes.len()), self.dice.u8(..));
            bytes.splice(span, [*self.pick(&[0x1b, 0x5b, 0x7a, 0x9b, 0x9f, 0xbb, 0xff, any, any, any])]);
        }
        bytes.truncate(self.dice.usize(..4 * bytes.len()));
        bytes
    }

    /// A short range within `length`, which may be empty.
    fn span(&mut self, length: usize) -> std::ops::Range<usize> {
        let start = self.dice.usize(..=length);
        start..length.min(start + self.dice.usize(..5))
    }
}
