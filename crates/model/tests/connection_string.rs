//! The grammar of the cluster file.

use muster_model::{Address, ConnectionString};
use proptest::{prelude::*, test_runner::RngSeed};

fn canonical(text: &str) -> Result<String, String> {
    text.parse::<ConnectionString>().map(|connection| connection.to_string()).map_err(|fault| fault.0)
}

#[test]
fn untidy_spellings_have_one_canonical_form() {
    for (text, expected) in [
        ("lab_3:Xy9@10.2.0.8:7100, 10.1.0.8:7100 # spare", "lab_3:Xy9@10.1.0.8:7100,10.2.0.8:7100"),
        ("lab:a1@[FD12:0:0:0:0:0:0:3]:7100:tls", "lab:a1@[fd12::3]:7100"),
        ("\u{feff}# note\r\n\r\nl ab:a1@\t10.0.0.1:71 00\r\n", "lab:a1@10.0.0.1:7100"),
        (
            "a:b@Zed.lab:1,[::1]:9,ant:2,10.0.0.10:1,10.0.0.9:10,10.0.0.9:9",
            "a:b@10.0.0.9:9,10.0.0.9:10,10.0.0.10:1,[::1]:9,ant:2,zed.lab:1",
        ),
    ] {
        assert_eq!(canonical(text).as_deref(), Ok(expected));
    }
}

#[test]
fn each_fault_is_named() {
    for (text, cause) in [
        ("", "description:id@address"),
        ("lab@10.1.0.8:7100", "description:id@address"),
        ("lab-3:a1@10.1.0.8:7100", "description \"lab-3\""),
        ("lab:a:1@10.1.0.8:7100", "id \"a:1\""),
        ("lab:@10.1.0.8:7100", "id \"\""),
        ("lab:a1@", "needs a port"),
        ("lab:a1@10.1.0.8", "needs a port"),
        ("lab:a1@10.1.0.8:7100,", "needs a port"),
        ("lab:a1@10.1.0.8:65536", "needs a port"),
        ("lab:a1@[::1]:7100x", "needs a port"),
        ("lab:a1@10.1.0.8:0", "port 0"),
        ("lab:a1@10.1.0.256:7100", "not an IPv4 address"),
        ("lab:a1@fd12::3:7100", "in brackets"),
        ("lab:a1@[::1]:7100,[0::1]:7100:tls", "listed twice"),
    ] {
        let fault = canonical(text).unwrap_err();
        assert!(fault.contains(cause), "{text}: {fault}");
    }
}

fn address() -> impl Strategy<Value = Address> {
    prop_oneof![
        (any::<std::net::IpAddr>(), 1u16..).prop_map(|place| Address::Ip(place.into())),
        ("[a-z][a-z0-9_-]{0,5}(\\.[a-z0-9]{1,4}){0,2}", 1u16..)
            .prop_map(|(name, port)| Address::Name(name, port)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn order_blanks_comments_and_tls_change_nothing(
        addresses in prop::collection::btree_set(address(), 1..6).prop_map(Vec::from_iter).prop_shuffle(),
        noise in prop::collection::vec((any::<prop::sample::Index>(), "[ \t\r\n]|#[^\r\n]{0,9}[\r\n]"), 0..8),
        suffix in "(:tls)?",
    ) {
        let spelled: Vec<_> = addresses.iter().map(|address| format!("{address}{suffix}")).collect();
        let mut pieces: Vec<String> = format!("lab:Id7@{}", spelled.join(",")).chars().map(String::from).collect();
        for (place, noise) in noise {
            place.get_mut(&mut pieces).push_str(&noise);
        }
        let expected = ConnectionString::new("lab", "Id7", addresses).unwrap();
        prop_assert_eq!(pieces.concat().parse(), Ok(expected.clone()));
        prop_assert_eq!(expected.to_string().parse(), Ok(expected));
    }

    #[test]
    fn any_text_is_refused_or_has_a_stable_canonical_form(text in "(a:b@)?[a-f0-9:@,.\\[\\]# \n%é]{0,24}") {
        if let Ok(once) = canonical(&text) {
            prop_assert_eq!(canonical(&once), Ok(once));
        }
    }
}
